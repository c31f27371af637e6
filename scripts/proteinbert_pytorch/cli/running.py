"""What every command and script shares: exit codes, messages on stderr, results on stdout."""

import argparse
import contextlib
import io
import json
import logging
import os
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator

from ..errors import ProteinBertError, ProteinBertWarning, collecting_warnings, warnings_so_far
from ..files.outputs import one_job
from ..runtime.host import is_main, is_out_of_memory
from ..training.recipe import flag

DONE, CHECK_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130
_USE_MEMORY = ("batch_size", "batch_tokens", "feature_cache_mb")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        return prefix + record.getMessage()


def make_parser(description: str | None, prog: str | None = None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        prog=prog,
        description=description,
        epilog="exit status: 0 done, 1 a check failed, 2 bad input or environment",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new option could break a command line that works today
    )


def print_json(result: object, from_any_rank: bool = False) -> None:
    """Print a command's result, with every doubt so far under `warnings`."""
    if isinstance(result, dict):
        doubts = dict.fromkeys([*result.get("warnings", []), *warnings_so_far()])
        result = result | {"warnings": list(doubts)}
    if from_any_rank or is_main():
        print(json.dumps(result, indent=2), flush=True)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines if is_main() else ():
        print(line, flush=True)


def run_command(run: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    # Otherwise a torch_npu without CANN makes `import torch` itself fail, even for --device cpu.
    os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII terminal must not end a finished job
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _reporting(), _stopping_cleanly(), one_job():
            return run(args)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:  # status 1 must only ever mean a failed check
        print(f"error: {_explain(error, args)}", file=sys.stderr)
        return BAD_INPUT


@contextlib.contextmanager
def _reporting() -> Iterator[None]:
    log, handler = logging.getLogger("proteinbert_pytorch"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_main() else logging.ERROR)
    try:
        with collecting_warnings(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ProteinBertWarning)  # the log prints them
            yield
    finally:
        log.removeHandler(handler)


@contextlib.contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """A scheduler's kill or a closed terminal then removes partial files, as Ctrl-C does."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # which is how nohup works
                earlier = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, earlier)
        yield


def _explain(error: Exception, args: argparse.Namespace) -> str:
    if isinstance(error, ProteinBertError | OSError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        fix = "`bash setup.sh`, then `source env.sh`"
        in_reference = sys.prefix.endswith(".venv-tf") and error.name != "torch"
        if in_reference or error.name in ("tensorflow", "proteinbert"):
            fix = "`bash setup.sh --reference`, and use .venv-tf/bin/python"
        return f"{error} in {sys.executable}. Run {fix}"
    cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
    if is_out_of_memory(error):
        smaller = [f"a smaller {flag(name)}" for name in _USE_MEMORY if name in args]
        fixes = ", ".join([*smaller, "fewer or shorter proteins"])
        return f"out of memory ({cause}). Try {fixes}, or free the device"
    if isinstance(error, RuntimeError) and "device" in args:  # torch's class for a device's errors
        return f"the device failed ({cause}). Run `proteinbert doctor`, or try --device cpu"
    traceback.print_exception(error)
    return f"{cause}. This is a fault in the bundle: please report it, with the lines above"
