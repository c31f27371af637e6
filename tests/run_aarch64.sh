#!/usr/bin/env bash
# Installs an offline pack of HEAD on an emulated aarch64 processor, with the real torch-npu wheel.
# There it runs the self-check, an embedding, a short fine-tune and `evaluate`, all on the CPU, and
# holds the results against this machine's. It needs Debian 12 and a .venv from setup.sh, not root.
#
# usage: bash tests/run_aarch64.sh FOLDER
# Downloads stay in FOLDER/downloads for the next run. FOLDER/last-run is made anew.
set -euo pipefail

step() { printf '\n== [%d s] %s\n' "$SECONDS" "$*"; }
fail() { printf 'error: %s\n' "$*" >&2; exit 2; }

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
[[ $# == 1 && $1 != -* ]] || fail "usage: bash tests/run_aarch64.sh FOLDER"
[[ -x $checkout/.venv/bin/python ]] || fail "run bash setup.sh first"
mkdir -p "$1/downloads/wheels"
folder=$(cd "$1" && pwd -P)
downloads=$folder/downloads work=$folder/last-run cann=8.3.RC1
export PROTEINBERT_MODELS_DIR=$work/models OMP_NUM_THREADS=1 PIP_COMPILE=0
unset PYTHONDONTWRITEBYTECODE # compiling a module is slow under emulation, so do it only once

# unpack_debian ARCHITECTURE PACKAGE...: into $downloads/ARCHITECTURE, installing nothing here.
unpack_debian() {
  local tree=$downloads/$1 state=$downloads/apt-$1 package
  [[ ! -d $tree ]] || return 0
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status"
  local apt=(apt-get -qq "-oAPT::Architecture=$1" "-oAPT::Architectures=$1" -oDebug::NoLocking=1
    "-oDir::State::Lists=$state/lists" "-oDir::State::status=$state/status" "-oDir::Cache=$state")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends "${@:2}"
  for package in "$state"/archives/*.deb; do dpkg --extract "$package" "$tree.partial"; done
  mv "$tree.partial" "$tree"
}

# A script takes Python's place, so the kernel needs no handler for aarch64 programs.
make_emulated_python() {
  local host
  host=$(dpkg --print-architecture)
  [[ $host != arm64 ]] || fail "this machine is aarch64 already: run bash tests/run.sh"
  unpack_debian "$host" qemu-user-static
  unpack_debian arm64 python3.11-venv libstdc++6
  python=$downloads/arm64/usr/bin/python3
  # shellcheck disable=SC2016 # $0 tells Python which environment it was started from
  printf '#!/bin/bash\nexec %q -cpu neoverse-n1 -L %q -0 "$0" %q "$@"\n' \
    "$downloads/$host/usr/bin/qemu-aarch64-static" "$downloads/arm64" "$python.11" >"$work/python"
  install "$work/python" "$python"
}

native() { PYTHONPATH=$work/clone/scripts "$checkout/.venv/bin/python" "$@"; }
here() { native -m proteinbert_pytorch "$@"; }
# shellcheck source=/dev/null
emulated() { (source "$bundle/env.sh" && "$@"); }

rm -rf "$work"
mkdir -p "$work"
cd "$work"
step "Getting qemu, and Debian's Python for aarch64"
make_emulated_python

step "Packing commit $(git -C "$checkout" rev-parse --short HEAD) for CANN $cann"
git clone --quiet "$checkout" clone
PIP_FIND_LINKS=$downloads/wheels here pack --arch aarch64 --python 3.11 --cann "$cann" \
  --weights seeded --output pack.tar
tar --extract --file pack.tar
bundle=$work/ai-for-science-proteinbert
cp --update "$bundle"/wheels/*.whl "$downloads/wheels"

step "Installing the pack beside a made-up CANN, and running the self-check"
(cd clone/tests && native -c 'import sys, pathlib, made_up_cann
made_up_cann.install_cann(pathlib.Path(sys.argv[1]), sys.argv[2], "aarch64")' "$work/Ascend" "$cann")
bash "$bundle/setup.sh" --python "$python" --cann "$work/Ascend" --device cpu --weights seeded
emulated python -c 'import platform
from importlib.metadata import version
print(platform.machine(), platform.python_version(), *platform.libc_ver())
print({name: version(name) for name in ("torch", "torch-npu", "numpy", "pyarrow")})
assert platform.machine() == "aarch64"'

step "Holding the example's embeddings against this machine's"
here embed "$bundle/examples/proteins.fasta" --weights seeded --device cpu --output example.h5
here compare example.h5 "$bundle/outputs/example.h5"

step "Fine-tuning"
sed --quiet 1,25p "$bundle/examples/synthetic_labelled.csv" >train.csv
sed --quiet '1p;26,41p' "$bundle/examples/synthetic_labelled.csv" >test.csv
emulated proteinbert finetune --train train.csv --task binary --weights seeded --device cpu \
  --max-epochs 1 --final-epochs 0 --seq-len 64 --output run

step "Evaluating and predicting there, and predicting here with the same model"
model=(test.csv --weights run/model.pt --device cpu)
emulated proteinbert evaluate "${model[@]}"
emulated proteinbert predict "${model[@]}" --output there.csv
here predict "${model[@]}" --output here.csv
here compare here.csv there.csv

step "The aarch64 run passed"
