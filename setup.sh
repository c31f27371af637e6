#!/usr/bin/env bash
# Installs the bundle, gets and converts the weights, checks parity and embeds the example.
set -euo pipefail

usage() {
  cat <<'EOF'
usage: bash setup.sh [options]

Makes .venv and env.sh, downloads and converts the weights, runs the parity self-check, and embeds
examples/proteins.fasta into outputs/example.h5. If it finds CANN, it installs the torch_npu that
matches, or keeps one that works, and checks the NPU. With an NVIDIA card, it installs a torch that
runs the card, and checks that. It needs no root, and is safe to run again.

  --dry-run          print what would be installed, and change nothing
  --weights FILE     convert this pickle and make it the default, instead of downloading
  --weights seeded   leave the default weights alone, and embed the example on untrained ones
  --no-download      fetch no weights (packages still come from pip's index)
  --mirror URL       download the weights from here alone
  --require-weights  fail if there are no weights, rather than finish on the seeded ones
  --python PROGRAM   make the environment with this Python (3.10 or later)
  --conda            install into the active conda environment, instead of .venv
  --keep-torch       use the torch, torch_npu and NumPy that this Python has, or fail
  --index-url URL    a mirror of PyPI
  --device DEVICE    auto (the default), npu, cuda or cpu[:N]; cuda and cpu pass over CANN
  --cann PATH        CANN's folder or set_env.sh, if it is not in a usual place
  --torch-npu V      this torch_npu and its torch; known-good is 2.5.1, as used with CANN 8.3.RC1
  --torch-index URL  a mirror of PyTorch's CPU builds, which torch_npu needs on x86_64
  --reference        make only .venv-tf, for the official TensorFlow package (Python 3.10 or 3.11)
  --bert             make only .venv and .venv-tf, with what converting and comparing BERT needs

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
weights='' mirror='' python='' index_url='' device=auto cann='' torch_npu='' torch_index=''
download=true require_weights=false reference=false bert=false conda=false dry_run=false
keep_torch=false
pip_options=()
# The plan sets these.
stack='' set_env='' packages=() kept_folders=() oldest_python=10 newest_python=11
image_python='' # the Python whose torch may be kept
# Files in an environment's folder. One marks it as half-made, and one names that Python.
unfinished=.unfinished kept_from=.torch-kept-from
touched=() # the environments that this run has touched

parse_options() {
  local name
  while (($#)); do
    case $1 in
      --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}"; continue ;;
      --weights | --mirror | --python | --index-url | --device | --cann | --torch-npu | --torch-index)
        [[ -n ${2:-} ]] || fail "$1 needs a value"
        name=${1#--}
        printf -v "${name//-/_}" %s "$2"
        shift ;;
      --conda) conda=true ;;
      --keep-torch) keep_torch=true ;;
      --dry-run) dry_run=true ;;
      --no-download) download=false ;;
      --require-weights) require_weights=true ;;
      --reference) reference=true ;;
      --bert) bert=true ;;
      -h | --help) usage; exit 0 ;;
      *) fail "unknown option $1; see bash setup.sh --help" ;;
    esac
    shift
  done
  [[ $device =~ ^(auto|npu|cuda|cpu)(:[0-9]+)?$ ]] || fail "--device must be auto, npu, cuda or cpu[:N]"
  [[ -z $index_url ]] || pip_options+=(--index-url "$index_url")
  if $conda; then
    [[ -n ${CONDA_PREFIX:-} ]] || fail "--conda needs an active conda environment"
    if [[ -n $python ]] || $reference; then fail "--conda rules out --python and --reference"; fi
  fi
  if $reference && { $bert || $keep_torch || [[ $device != auto || -n $cann$torch_npu$torch_index ]]; }; then
    fail "--reference makes only .venv-tf, so --bert and the options for torch do not apply"
  fi
  if $keep_torch && [[ -n $torch_npu$torch_index ]]; then
    fail "--keep-torch installs no torch, so --torch-npu and --torch-index do not apply"
  fi
  if $bert && $conda; then fail "--conda rules out --bert, which needs a second environment"; fi
  if { $reference || $bert; } && { $require_weights || [[ -n $weights$mirror ]]; }; then
    fail "--reference and --bert get no ProteinBERT weights: run setup.sh again without them for that"
  fi
  if [[ -n $mirror ]] && { ! $download || [[ -n $weights ]]; }; then
    fail "--mirror has no effect with --no-download or --weights"
  fi
  weights=${weights/#\~/$HOME}
  if [[ $weights == seeded ]]; then
    ! $require_weights || fail "--require-weights rules out --weights seeded"
  elif [[ -n $weights && ! -f $weights ]]; then
    fail "the weights file $weights does not exist"
  fi
}

# base_of PROGRAM: prints the interpreter behind it, if the plan has wheels for that.
base_of() {
  "$1" -c "import os, sys, sysconfig
assert (3, $oldest_python) <= sys.version_info[:2] <= (3, $newest_python)
assert sys.implementation.name == 'cpython' and not sysconfig.get_config_var('Py_GIL_DISABLED')
print(os.path.realpath(sys._base_executable))" 2>/dev/null
}

# Prints the first program that the options and the plan allow.
find_python() {
  local candidate candidates=(python3 python3.11 python3.12 python3.13 python3.10 python3.14)
  [[ -z $python ]] || candidates=("$python")
  if $conda; then candidates=("$CONDA_PREFIX/bin/python"); fi
  for candidate in "${candidates[@]}"; do
    if base_of "$candidate" >/dev/null; then
      command -v "$candidate"
      return
    fi
  done
  local range="3.$oldest_python to 3.$newest_python"
  ((newest_python < 99)) || range="3.$oldest_python or later"
  fail "this needs Python $range, and found none among:" \
    "${candidates[*]}. Name one with --python PROGRAM, or activate a conda environment and pass --conda"
}

is_whole() { [[ ! -e $1/$unfinished && -x $1/bin/python && -e $1/bin/pip ]]; }

# python_for FOLDER: prints the Python that the environment there has, or will be made with.
python_for() {
  local found
  if [[ -z $python ]] && ! $conda && is_whole "$1" && base_of "$1/bin/python"; then return; fi
  found=$(find_python) || exit
  base_of "$found"
}

# is_usable FOLDER PYTHON KEPT_FROM: whether pip can go on in the environment that is there.
is_usable() {
  is_whole "$1" && [[ $(base_of "$1/bin/python") == "$2" ]] &&
    [[ $(cat "$1/$kept_from" 2>/dev/null) == "$3" ]] && "$1/bin/python" -c 'import pip' 2>/dev/null
}

# restore FOLDER: puts back the environment that a failed or killed attempt had moved aside.
restore() {
  if [[ -e $1.before-setup ]] && [[ ! -e $1 || -e $1/$unfinished ]]; then
    rm -rf "$1"
    mv "$1.before-setup" "$1"
    echo "The earlier $1 is back in place." >&2
  fi
}

# start_afresh FOLDER: an environment cannot be made under another name, so the old one moves aside.
start_afresh() {
  if [[ -e $1/$unfinished || -e $1.before-setup ]]; then
    find "$1/" -mindepth 1 -delete # it never passed the checks
  elif [[ -L $1 && ! -e $1 || -n $(ls -A "$1" 2>/dev/null) ]]; then
    echo "$1 does not suit, and is kept as $1.before-setup until the new one works" >&2
    mv "$1" "$1.before-setup"
  fi
  mkdir -p "$1"
  touch "$1/$unfinished"
}

# Lets the environment import what the image's Python has, after what it has itself.
borrow_packages() {
  "$1/bin/python" -c 'import pathlib, sys, sysconfig
lines = [f"import site; site.addsitedir({folder!a})\n" for folder in sys.argv[1:]]
pathlib.Path(sysconfig.get_path("purelib"), "with-kept-torch.pth").write_text("".join(lines))' \
    "${kept_folders[@]}"
  echo "$image_python" >"$1/$kept_from"
}

# make_venv FOLDER PYTHON
make_venv() {
  local lender=''
  [[ -z ${kept_folders[*]:-} ]] || lender=$image_python
  touched+=("$1")
  is_usable "$1" "$2" "$lender" || start_afresh "$1"
  # Running venv again keeps the packages, and repairs an environment that was moved.
  if [[ -e $1/$unfinished ]] || ! grep -qsF "$1" "$1/bin/activate"; then
    "$2" -m venv "$(cd "$1" && pwd -P)" ||
      fail "$2 cannot make a virtual environment (on Debian, install python3-venv)"
  fi
  [[ -z $lender ]] || borrow_packages "$1"
}

restore_unfinished() {
  local folder
  for folder in ${touched[@]+"${touched[@]}"}; do restore "$folder"; done
}

remove_predecessors() {
  local folder
  for folder in ${touched[@]+"${touched[@]}"}; do rm -rf "$folder.before-setup"; done
}

# make_environment FOLDER PYTHON PIP_ARGUMENT...
make_environment() {
  local folder=$1
  $conda || make_venv "$folder" "$2"
  pip_install "$folder" "${@:3}"
  pip_install "$folder" --no-deps --editable "$root"
  # pip's own launcher lets the shell expand such a path.
  if [[ $folder == *[\$\`\"\\]* ]]; then
    printf '#!/usr/bin/env bash\nexec %q -m proteinbert_pytorch "$@"\n' "$folder/bin/python" \
      >"$folder/bin/proteinbert"
  fi
  rm -f "$folder/$unfinished"
}

pip_install() {
  # CANN's entries in PYTHONPATH would pass for installed packages.
  # On an old glibc, the newest releases have no wheel, and pip would rather compile them.
  PYTHONPATH='' "$1/bin/python" -m pip install --quiet --disable-pip-version-check --prefer-binary \
    ${pip_options[@]+"${pip_options[@]}"} "${@:2}" >&2 ||
    fail "pip could not install ${*:2}; its reason is above. --index-url names another index"
}

# Sets image_python. An environment of our own is left as it is, unless --keep-torch says otherwise.
find_image_python() {
  if $conda; then
    image_python=$(find_python)
  elif [[ -z $python && -f $environment/$kept_from && -x $(<"$environment/$kept_from") ]] &&
    is_whole "$environment"; then
    image_python=$(<"$environment/$kept_from")
    # What was kept stays kept, unless another torch_npu is named.
    [[ -n $torch_npu$torch_index ]] || keep_torch=true
  elif $keep_torch || [[ -f $environment/$kept_from ]] || ! is_whole "$environment"; then
    # After `source env.sh`, the first python3 is our own.
    image_python=$(PATH=${PATH//"$environment/bin:"/} && find_python)
    [[ $image_python == /* ]] || image_python=$PWD/$image_python
    [[ $image_python != "$environment"/* ]] || image_python=$(base_of "$image_python")
  fi
}

# Sets the variables that say what to install.
make_plan() {
  local planner plan pack='' insist=''
  [[ ! -f $root/pack.json ]] || pack=$root/pack.json
  newest_python=99
  planner=$(python_for "$environment")
  find_image_python
  if $keep_torch; then insist=--keep-torch; fi
  plan=$(PYTHONPATH=$root/scripts "$planner" -B -m proteinbert_pytorch.cli.plan \
    --cann="$cann" --torch-npu="$torch_npu" --device="$device" --pack="$pack" \
    --image-python="$image_python" ${insist:+"$insist"})
  eval "$plan"
  if [[ -n $pack ]]; then
    use_pack
  elif [[ -n ${kept_folders[*]:-} ]]; then
    [[ -z $torch_index ]] || fail "$image_python has a working torch_npu, so --torch-index needs --torch-npu"
  elif [[ -n $torch_index || ${packages[0]} == *+cpu ]]; then
    packages+=(--extra-index-url "${torch_index:-https://download.pytorch.org/whl/cpu}")
  fi
}

use_pack() {
  (cd "$root" && grep -E '  (wheels/|weights/|pack.json)' SHA256SUMS | sha256sum --check --quiet) >&2 ||
    fail "the pack is damaged: copy it again"
  export PIP_CONFIG_FILE=/dev/null PIP_FIND_LINKS='' PIP_CONSTRAINT=''
  pip_options=(--no-index --find-links "$root/wheels") download=false
  [[ -n $weights || ! -f $root/weights/weights.pkl ]] || weights=$root/weights/weights.pkl
}

write_env_script() {
  echo '# Written by setup.sh. Use: source env.sh'
  if [[ -n $set_env ]]; then
    # shellcheck disable=SC2016 # expanded when env.sh is sourced
    printf '%s\n' "# CANN's script reads unset variables, and may end on a failing test." \
      'proteinbert_shell_flags=$-' 'set +eu' "source $(printf %q "$set_env")" \
      'case $proteinbert_shell_flags in *e*) set -e ;; esac' \
      'case $proteinbert_shell_flags in *u*) set -u ;; esac' 'unset proteinbert_shell_flags'
  fi
  # Not the environment's own activate script, which some Pythons break in a path with a $.
  $conda || printf 'export VIRTUAL_ENV=%q\n' "$environment"
  printf 'export PATH=%q:"%s"\nhash -r 2>/dev/null || true\n' "$environment/bin" "\$PATH"
}

run_module() {
  # shellcheck source=/dev/null
  (source "$root/env.sh" >&2 && "$environment/bin/python" -m "$@")
}

proteinbert() { run_module proteinbert_pytorch "$@"; }

set_up_reference() {
  local folder=$root/.venv-tf base kept_folders=()
  $dry_run || restore "$folder"
  base=$(python_for "$folder")
  echo "Environment: $folder, from $base"
  if $dry_run; then return; fi
  step "Installing the official TensorFlow package"
  make_environment "$folder" "$base" -r "$root/scripts/proteinbert_pytorch/tf_reference/requirements.txt"
  pip_install "$folder" --no-deps protein-bert==1.0.1
  "$folder/bin/python" -c 'import proteinbert_pytorch.tf_reference.official' ||
    fail "the official package does not load; its reason is above"
  printf '\nReady. Run TensorFlow scripts with %q\n' "$folder/bin/python"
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
    if [[ $report == *'"weights_origin": "published"'* && ${weights,,} != *.safetensors ]]; then
      copy=$published_pickle
    fi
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

install_packages() {
  local base
  environment=$root/.venv
  if $conda; then environment=$CONDA_PREFIX; fi
  $conda || $dry_run || restore "$environment"
  make_plan
  if [[ -n ${kept_folders[*]:-} ]]; then
    base=$(base_of "$image_python")
  else
    base=$(python_for "$environment")
  fi
  echo "Stack: $stack"
  [[ -z $set_env ]] || echo "Sources: $set_env"
  echo "Environment: $environment, from $base"
  echo "Packages: ${pip_options[*]:+${pip_options[*]} }${packages[*]} -r requirements.txt"
  echo "Self-check on: $device"
  if $dry_run; then return; fi

  step "Installing (PyTorch can take some minutes)"
  make_environment "$environment" "$base" "${packages[@]}" -r "$root/requirements.txt"
  write_env_script >"$root/env.sh"
}

set_up_bert() {
  local needs=$root/scripts/proteinbert_pytorch/bert
  install_packages
  oldest_python=10 newest_python=11
  set_up_reference
  if $dry_run; then return; fi
  step "Installing what BERT needs"
  pip_install "$environment" -r "$needs/requirements-torch.txt"
  pip_install "$root/.venv-tf" -r "$needs/requirements-tensorflow.txt"
}

set_up() {
  local chosen=seeded report origin status=0
  install_packages
  if $dry_run; then return; fi

  if [[ $weights != seeded ]]; then
    step "Getting and converting the weights"
    install_weights
    if [[ -f $converted ]]; then
      chosen=$converted
    elif $require_weights; then
      fail "there are no weights, and --require-weights was given. $(how_to_supply_weights)"
    else
      echo "there are no published weights here; going on with the seeded ones" >&2
    fi
  fi

  step "Parity self-check against the official package (this always uses the seeded weights)"
  run_module proteinbert_pytorch.cli.check_install --device "$device" || status=$?
  if ((status)); then
    printf 'To find the cause, run: source %q && proteinbert doctor\n' "$root/env.sh" >&2
    [[ ! -e $environment.before-setup ]] || echo "The earlier environment is in $environment.before-setup" >&2
    exit "$status"
  fi

  step "Embedding the example"
  mkdir -p "$root/outputs"
  report=$(proteinbert embed "$root/examples/proteins.fasta" --weights "$chosen" \
    --device "$device" --output "$root/outputs/example.h5")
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
trap restore_unfinished EXIT
if $reference; then set_up_reference; elif $bert; then set_up_bert; else set_up; fi
remove_predecessors
