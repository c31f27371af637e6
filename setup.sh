#!/usr/bin/env bash
# Installs the bundle, gets and converts the weights, checks parity and embeds the example.
set -euo pipefail

usage() {
  cat <<'EOF'
usage: bash setup.sh [options]

Makes .venv and env.sh, downloads and converts the weights, runs the parity self-check, and embeds
examples/proteins.fasta into outputs/example.h5. It is safe to run again.

  --weights FILE     convert this pickle and make it the default, instead of downloading
  --weights seeded   leave the default weights alone, and embed the example on untrained ones
  --no-download      fetch no weights (packages still come from pip's index)
  --mirror URL       download the weights from here alone
  --require-weights  fail if there are no weights, rather than finish on the seeded ones
  --python PROGRAM   make the environment with this Python (3.10 or later)
  --reference        make only .venv-tf, for the official TensorFlow package (Python 3.10 or 3.11)

Weights are kept in ~/proteinbert_models, or in $PROTEINBERT_MODELS_DIR.
exit status: 0 done, 1 the self-check failed, 2 bad input or environment
EOF
}

step() { printf '\n== %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 2; }

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
models_dir=${PROTEINBERT_MODELS_DIR:-$HOME/proteinbert_models}
models_dir=${models_dir/#\~/$HOME}
published_pickle=$models_dir/epoch_92400_sample_23500000.pkl
converted=$models_dir/proteinbert_pytorch.pt
weights='' mirror='' python='' download=true require_weights=false reference=false

parse_options() {
  while (($#)); do
    case $1 in
      --weights=* | --mirror=* | --python=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
      --weights | --mirror | --python)
        [[ -n ${2:-} ]] || fail "$1 needs a value"
        printf -v "${1#--}" %s "$2"
        shift ;;
      --no-download) download=false ;;
      --require-weights) require_weights=true ;;
      --reference) reference=true ;;
      -h | --help) usage; exit 0 ;;
      *) fail "unknown option $1; see bash setup.sh --help" ;;
    esac
    shift
  done
  weights=${weights/#\~/$HOME}
  if [[ $weights == seeded ]]; then
    ! $require_weights || fail "--require-weights rules out --weights seeded"
  elif [[ -n $weights && ! -f $weights ]]; then
    fail "the weights file $weights does not exist"
  fi
}

# first_python NEWEST_MINOR PROGRAM...: prints the interpreter behind the first one that fits.
first_python() {
  local candidate
  for candidate in "${@:2}"; do
    "$candidate" -c "import os, sys
assert (3, 10) <= sys.version_info[:2] <= (3, $1)
print(os.path.realpath(sys._base_executable))" 2>/dev/null && return
  done
}

# make_environment FOLDER NEWEST_MINOR REQUIREMENTS
make_environment() {
  local folder=$1 newest=$2 requirements=$3 found existing
  local candidates=(python3 python3.11 python3.12 python3.13 python3.10)
  [[ -z $python ]] || candidates=("$python")
  found=$(first_python "$newest" "${candidates[@]}") || true
  if [[ -L $folder/bin/python || -e $folder/bin/python ]]; then
    existing=$(first_python "$newest" "$folder/bin/python") ||
      fail "the Python of $folder is gone or unsuitable: remove that folder and run this again"
    [[ -z $python || $found == "$existing" ]] ||
      fail "$folder was made with $existing, not $python: remove that folder, or drop --python"
    found=$existing
  fi
  [[ -n $found ]] || fail "this needs Python 3.10 to 3.$newest: name one with --python PROGRAM"
  # Running venv again keeps the packages, and mends a half-made or moved environment.
  if [[ ! -x $folder/bin/pip ]] || ! grep -qsF "$folder" "$folder/bin/activate"; then
    mkdir -p "$folder"
    "$found" -m venv "$(cd "$folder" && pwd -P)" ||
      fail "$found cannot make a virtual environment (on Debian, install python3-venv)"
  fi
  pip_install "$folder" --requirement "$requirements"
  pip_install "$folder" --no-deps --editable "$root"
}

pip_install() {
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}" >&2 ||
    fail "pip could not install ${*:2}; its reason is above. PIP_INDEX_URL names another index"
}

proteinbert() { "$root/.venv/bin/python" -m proteinbert_pytorch "$@"; }

set_up_reference() {
  step "Installing the official TensorFlow package into .venv-tf"
  make_environment "$root/.venv-tf" 11 "$root/scripts/proteinbert_pytorch/tf_reference/requirements.txt"
  pip_install "$root/.venv-tf" --no-deps protein-bert==1.0.1
  "$root/.venv-tf/bin/python" -c 'import proteinbert_pytorch.tf_reference.official' ||
    fail "the official package does not load; its reason is above"
  printf '\nReady. Run TensorFlow scripts with %q\n' "$root/.venv-tf/bin/python"
}

# Leaves the default weights at $converted, if they can be had.
install_weights() {
  local report status=0
  if [[ -n $weights ]]; then
    mkdir -p "$models_dir"
    report=$(proteinbert convert --input "$weights" --output "$converted")
    echo "$report"
    # The TensorFlow side reads the pickle, but only the published file may carry its name.
    local copy=$models_dir/supplied.pkl
    [[ $report != *'"weights_origin": "published"'* ]] || copy=$published_pickle
    cp -- "$weights" "$copy.partial"
    mv "$copy.partial" "$copy"
  elif [[ -f $converted ]]; then
    echo "keeping $converted" >&2
  else
    if [[ ! -f $published_pickle ]] && $download; then
      proteinbert download ${mirror:+--mirror "$mirror"} || status=$?
      ((status <= 2)) || exit "$status" # interrupted, rather than unreachable
    fi
    [[ ! -f $published_pickle ]] || proteinbert convert
  fi
}

how_to_supply_weights() {
  cat <<EOF
To supply the published weights, fetch
  https://zenodo.org/records/10371965/files/full_go_epoch_92400_sample_23500000.pkl
on any machine, copy it here, and run: bash setup.sh --weights FILE
EOF
}

set_up() {
  local chosen=seeded report origin
  step "Installing into .venv (PyTorch can take some minutes)"
  make_environment "$root/.venv" 14 "$root/requirements.txt"
  printf '# Written by setup.sh. Use: source env.sh\nsource %q\n' "$root/.venv/bin/activate" >"$root/env.sh"

  if [[ $weights != seeded ]]; then
    step "Getting and converting the weights"
    install_weights
    if [[ -f $converted ]]; then
      chosen=$converted
    elif $require_weights; then
      fail "there are no weights, and --require-weights was given. $(how_to_supply_weights)"
    else
      echo "no weights could be had; going on with the seeded ones" >&2
    fi
  fi

  step "Parity self-check against the official package (this always uses the seeded weights)"
  proteinbert selfcheck

  step "Embedding the example"
  mkdir -p "$root/outputs"
  report=$(proteinbert embed "$root/examples/proteins.fasta" --weights "$chosen" \
    --output "$root/outputs/example.h5")
  echo "$report"
  origin=$(sed -n 's/^  "weights_origin": "\(.*\)",$/\1/p' <<<"$report")

  printf '\nThe self-check passed, and the example is in %s\n' "$root/outputs/example.h5"
  printf 'In each new shell, first run: source %q\n' "$root/env.sh"
  if [[ $chosen == seeded ]]; then
    echo "The published weights were NOT used. The example ran on seeded, UNTRAINED weights, so its"
    echo "values mean nothing biologically. Commands use those only when given --weights seeded."
    how_to_supply_weights
  else
    echo "Default weights: $converted (origin: $origin)"
    [[ $origin == published ]] || echo "These are NOT the published weights: the SHA-256 differs."
  fi
}

parse_options "$@"
if $reference; then set_up_reference; else set_up; fi
