#!/usr/bin/env bash
# Install everything into .venv and run the tests. Arguments go to pytest: `-m slow` runs the sweeps.
set -euo pipefail
cd "$(dirname "$0")/.."
source .ci/environment

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --no-compile --constraint .ci/constraints.txt \
    --editable ".[dev]"
run_tests .venv "$@"
