#!/usr/bin/env bash
# The bundle's setup.sh, which finds CANN and installs torch_npu by itself. See its --help.
exec bash "$(cd -P "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)/../setup.sh" "$@"
