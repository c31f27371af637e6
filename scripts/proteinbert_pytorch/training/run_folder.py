"""The files of a training run. Their formats are in references/finetuning.md."""

import contextlib
import fcntl
import json
import logging
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from ..errors import ProteinBertError, bullet_list
from ..files.formats import RUN, VERSIONS, stamp
from ..files.outputs import atomic_output, write_csv, write_json
from ..files.paths import PathLike
from ..runtime.host import is_main
from ..weights.arrays import Weights
from ..weights.pt_file import load_plain, save_plain, write_checkpoint
from .loop import Trainer
from .loss_plot import plot_losses
from .schedule import Epoch
from .settings import resolve

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = 10  # a plot takes longer than a small epoch


class RunFolder:
    """Under torchrun, every process reads it, and only the main one writes."""

    def __init__(self, path: PathLike, *, resume: bool, force: bool) -> None:
        if resume and force:
            raise ProteinBertError("choose --resume or --force, not both")
        self._resume, self._force = resume, force
        self.path = Path(path).expanduser()
        self.settings = self.path / "settings.yaml"
        self.checkpoint = self.path / "checkpoint.pt"
        self.history = self.path / "history.csv"
        self.plot = self.path / "loss.png"
        self.model = self.path / "model.pt"
        self.metrics = self.path / "metrics.json"  # written last, so it marks a finished run

    def files(self) -> list[Path]:
        every = (self.metrics, self.checkpoint, self.model, self.history, self.plot, self.settings)
        return [path for path in every if path.exists()]

    def resolve(
        self, given: Mapping[str, Any], config: PathLike | None, *groups: type
    ) -> list[Any]:
        """The run's settings, an instance of each group, if the folder can take that run."""
        resumed = self.settings if self._resume and self.settings.exists() else None
        stated = {name: value for name, value in given.items() if value is not None}
        settings = resolve(stated, config, resumed, *groups)
        self._check_use(settings[0].weights)
        return settings

    def finished(self) -> dict[str, Any] | None:
        """The metrics of a resumed run that has nothing left to do."""
        if not (self._resume and self.metrics.exists()):
            return None
        log.info("the run in %s has already finished", self.path)
        return dict(json.loads(self.metrics.read_bytes()))

    def _check_use(self, weights: PathLike | None) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ProteinBertError(f"the output {self.path} is a file, not a folder")
        if weights and Path(weights).expanduser().resolve() == self.model.resolve():
            raise ProteinBertError(f"{self.model} is also the input: choose another --output")
        if self.files() and not (self._resume or self._force):
            raise ProteinBertError(
                f"{self.path} already holds a run. Pass --resume to go on with it, "
                "--force to replace it, or another --output"
            )
        if self._resume and self.files() and not self.settings.exists():
            raise ProteinBertError(f"{self.path} has no settings.yaml, so it cannot be resumed")

    @contextlib.contextmanager
    def opened(self, settings: Mapping[str, Any]) -> Iterator[None]:
        """Take the folder for this process alone, and save the settings in it."""
        if not is_main():
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ProteinBertError(f"another process is training in {self.path}") from None
            for stale in [*self.path.glob(".*.partial"), *(self.files() if self._force else [])]:
                stale.unlink()
            if not self.settings.exists():
                with atomic_output(self.settings) as partial:
                    contents = {"format_version": VERSIONS[RUN], **settings}
                    partial.write_text(yaml.safe_dump(contents, sort_keys=False), "utf-8")
            yield
        finally:
            os.close(handle)

    def train(self, trainer: Trainer, data_digest: str, start: Weights, recipe: Any) -> None:
        """Save each epoch. With `resume`, go on from the last one saved, if any."""
        identity = {"the data": data_digest, "the starting weights": start.sha256}
        identity |= {name: str(value) for name, value in asdict(recipe).items()}
        if self._resume and self.checkpoint.exists():
            trainer.restore(self._read_checkpoint(identity))
        last_plot = time.monotonic()
        for epoch in trainer.epochs():
            if is_main():
                save_plain({**stamp(RUN), **identity, "trainer": trainer.state()}, self.checkpoint)
                write_csv(self.history, Epoch._fields, trainer.history)
                if time.monotonic() - last_plot > _SECONDS_BETWEEN_PLOTS:
                    plot_losses(trainer.history, self.plot)
                    last_plot = time.monotonic()
            log.info("stage %s, epoch %d: lr %g, loss %.5g, validation loss %.5g", *epoch)

    def finish(
        self, weights: Weights, trainer: Trainer, metrics: Mapping[str, Any]
    ) -> dict[str, Any]:
        about = {"weights_origin": weights.origin, "weights_sha256": weights.sha256}
        contents = {
            **stamp(RUN),
            "model": str(self.model),
            **about,
            "epochs": len(trainer.history),
            **metrics,
        }
        if is_main():
            write_csv(self.history, Epoch._fields, trainer.history)
            plot_losses(trainer.history, self.plot)
            write_checkpoint(weights, self.model)
            write_json(contents, self.metrics)
            self.checkpoint.unlink()
        return contents

    def _read_checkpoint(self, identity: Mapping[str, str]) -> Any:
        try:
            contents = load_plain(self.checkpoint, RUN)
        except ProteinBertError as error:
            raise ProteinBertError(f"cannot resume from {self.checkpoint}: {error}") from error
        if changed := [
            name for name, value in identity.items() if contents.get(name, value) != value
        ]:
            raise ProteinBertError(
                f"cannot resume {self.path}, since these have changed:\n{bullet_list(changed)}"
            )
        return contents["trainer"]
