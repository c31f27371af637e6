#!/usr/bin/env bash
# In the bundle, this runs the bundle's setup.sh: see its --help. A kit has that script in its place.
set -euo pipefail
bundle=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

if [[ -f $bundle/setup.sh && -d $bundle/scripts/proteinbert_pytorch ]]; then
  exec bash "$bundle/setup.sh" "$@"
fi
if (($# == 0)) && python3 -c 'import proteinbert_pytorch' 2>/dev/null; then
  echo "proteinbert_pytorch is installed already, so this only checks the device." >&2
  exec python3 -m proteinbert_pytorch selfcheck
fi
cat >&2 <<'END'
error: this folder was copied without the package, so it has nothing to install. In the bundle, run
  proteinbert kit --output DIR
and copy that folder here instead. Before any set-up, the same command is
  PYTHONPATH=scripts python3 -m proteinbert_pytorch kit --output DIR
END
exit 2
