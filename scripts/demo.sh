#!/usr/bin/env bash
# Install the core into .venv, make the sample, convert it and show the result.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --editable .
.venv/bin/peract2-zarr sample data/sample
.venv/bin/peract2-zarr convert data/sample -o data/sample.zarr
echo
.venv/bin/peract2-zarr info data/sample.zarr
