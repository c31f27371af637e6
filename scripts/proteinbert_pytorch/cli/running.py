"""What every command and script shares: exit codes, messages on stderr, results on stdout."""

import argparse
import io
import json
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable

from ..errors import ProteinBertError, ProteinBertWarning, collecting_warnings, warnings_so_far
from ..runtime.host import is_main

DONE, CHECK_FAILED, BAD_INPUT, INTERRUPTED = 0, 1, 2, 130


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


def print_json(result: object) -> None:
    """Print a command's result, with every doubt so far under `warnings`."""
    if isinstance(result, dict):
        doubts = dict.fromkeys([*result.get("warnings", []), *warnings_so_far()])
        result = result | {"warnings": list(doubts)}
    print_lines([json.dumps(result, indent=2)])


def print_lines(lines: Iterable[str]) -> None:
    for line in lines if is_main() else ():
        print(line, flush=True)


def run_command(run: Callable[[argparse.Namespace], int], args: argparse.Namespace) -> int:
    # Otherwise a torch_npu without CANN makes `import torch` itself fail, even for --device cpu.
    os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    if isinstance(sys.stdout, io.TextIOWrapper):  # an ASCII terminal must not end a finished job
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("proteinbert_pytorch"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO if is_main() else logging.ERROR)
    # A scheduler's kill then removes partial files, as Ctrl-C does.
    on_sigterm = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with collecting_warnings(), warnings.catch_warnings():
            warnings.simplefilter("ignore", ProteinBertWarning)  # the log prints them
            return run(args)
    except (ProteinBertError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except ModuleNotFoundError as error:
        fix = "`bash setup.sh`, and use .venv/bin/python"
        in_reference = sys.prefix.endswith(".venv-tf") and error.name != "torch"
        if in_reference or error.name in ("tensorflow", "proteinbert"):
            fix = "`bash setup.sh --reference`, and use .venv-tf/bin/python"
        print(f"error: {error} in {sys.executable}. Run {fix}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_sigterm)
        log.removeHandler(handler)
