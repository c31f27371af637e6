"""Runs scripts in one process, since TensorFlow starts slowly, and prints how each one ended."""

import contextlib
import io
import json
import runpy
import sys

results = {}
for name, command in json.loads(sys.argv[1]).items():
    sys.argv, out, err = command, io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            runpy.run_path(command[0], run_name="__main__")
        except SystemExit as stop:
            results[name] = stop.code, out.getvalue(), err.getvalue()
print(json.dumps(results))
