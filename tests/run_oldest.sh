#!/usr/bin/env bash
# Runs the tests on the oldest supported stack, Ascend's known-good one: torch 2.5.1, NumPy 1.26.4
# and Python 3.11. It needs micromamba, for conda-forge's CPU build. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

environment=$PWD/.venv-oldest
[[ -x $environment/bin/python ]] ||
  micromamba create --yes --quiet --prefix "$environment" --channel conda-forge \
    python=3.11 'pytorch=2.5.1=cpu*' numpy=1.26.4 pip
"$environment/bin/python" -m pip install --quiet 'torch==2.5.1.*' numpy==1.26.4 \
  --editable . --requirement tests/requirements.txt \
  --requirement scripts/proteinbert_pytorch/bert/requirements-torch.txt
bash setup.sh --bert
OMP_NUM_THREADS=1 "$environment/bin/python" -m pytest \
  --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@"
