"""Keeps a contender warm in its own process and environment, and times what it is asked to do."""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Ask = Callable[..., dict[str, Any]]


def serve(*jobs: Callable[..., Any]) -> None:
    """The contender's end: a JSON request a line on stdin, and a JSON answer a line on stdout."""
    by_name = {job.__name__: job for job in jobs}
    print("ready", flush=True)
    for line in sys.stdin:
        name, arguments = json.loads(line)
        start = time.perf_counter()
        with contextlib.redirect_stdout(sys.stderr):
            result = by_name[name](**arguments)
        seconds = time.perf_counter() - start
        print(json.dumps({"seconds": seconds, "result": np.asarray(result).tolist()}), flush=True)


@contextlib.contextmanager
def contender(python: Path | str, name: str, weights: Path) -> Iterator[Ask]:
    command = [str(python), str(Path(__file__).with_name(f"by_{name}.py")), str(weights)]
    cpu_only, pipe = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}, subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=cpu_only) as process:

        def ask(job: str, **arguments: Any) -> dict[str, Any]:
            assert process.stdin and process.stdout
            print(json.dumps([job, arguments]), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise ChildProcessError(f"the contender {name} stopped; its reason is above")
            return dict(json.loads(answer))

        assert process.stdout
        process.stdout.readline()  # waits out its start-up, which would disturb the others
        yield ask
