#!/usr/bin/env bash
# Install everything into .venv and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --constraint .ci/constraints.txt --editable ".[dev]"
.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
