#!/usr/bin/env bash
# Installs what the tests need, TensorFlow included, and runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Compiling each module when it is first used is much faster than pip compiling them all.
export PIP_COMPILE=0
unset PYTHONDONTWRITEBYTECODE

bash setup.sh --reference &
reference=$!
bash setup.sh --weights seeded --no-download
.venv/bin/python -m pip install --quiet --requirement tests/requirements.txt
wait "$reference"
bash setup.sh --bert
OMP_NUM_THREADS=1 .venv/bin/python -m pytest \
  --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@"
