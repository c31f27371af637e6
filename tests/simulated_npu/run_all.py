"""Runs several commands and scripts in one process, since each start of torch takes seconds."""

import contextlib
import json
import runpy
import sys
from pathlib import Path

for number, (program, *arguments) in enumerate(json.loads(sys.argv[1])):
    sys.argv = [program, *arguments]
    with Path(f"{number}.log").open("w") as log, contextlib.redirect_stdout(log):
        try:
            if program == "proteinbert":
                runpy.run_module("proteinbert_pytorch", run_name="__main__")
            else:
                runpy.run_path(program, run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise SystemExit(f"{sys.argv} ended with {stop.code}") from None
