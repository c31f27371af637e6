"""What setup.sh runs on a new environment: the self-check, and what only a later job would hit."""

import argparse
import logging

from .commands import selfcheck
from .running import run_command

log = logging.getLogger("proteinbert_pytorch")


def run(args: argparse.Namespace) -> int:
    from ..deploy.doctor import trial
    from ..runtime.device import select_device

    if status := selfcheck.run(args):
        return status
    log.info("libraries: %s", trial.load_libraries())
    if select_device(args.device).type != "cpu":  # the step is held against the CPU's
        log.info("a training step: %s", trial.train_a_step(args.device))
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    selfcheck.add_arguments(parser)
    raise SystemExit(run_command(run, parser.parse_args()))
