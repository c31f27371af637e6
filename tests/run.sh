#!/usr/bin/env bash
# Installs what the tests need, TensorFlow included, and runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

bash setup.sh --reference &
reference=$!
bash setup.sh --weights seeded --no-download
.venv/bin/python -m pip install --quiet --requirement tests/requirements.txt
wait "$reference"
OMP_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses 2 --dist loadfile "$@"
