"""The files of a training run. Their formats are in references/finetuning.md."""

import contextlib
import json
import logging
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from ..errors import ProteinBertError, bullet_list, collecting_warnings, warn
from ..files.formats import RUN, VERSIONS, stamp
from ..files.outputs import (
    atomic_output,
    check_not_input,
    claimed,
    differences,
    write_csv,
    write_json,
)
from ..files.paths import PathLike
from ..runtime.host import is_main
from ..weights.arrays import Weights
from ..weights.pt_file import load_plain, save_plain, write_checkpoint
from .loop import Trainer
from .loss_plot import plot_losses
from .schedule import Epoch
from .settings import MADE_FROM, PATHS, as_mapping, files_named, read_run_settings, resolve

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PLOTS = 10  # a plot takes longer than a small epoch
_REPLACEMENT = "replacement.unfinished"
# metrics.json is written last, so it marks a finished run.
_RESUMED_FROM = ("checkpoint.pt", "folds.npz")
_FILES = (
    *(*_RESUMED_FROM, "model.pt", "history.csv", "loss.png", "scores.png", "out_of_fold.csv"),
    *("settings.yaml", "metrics.json"),
)


class RunFolder:
    """Under torchrun, every process reads it, and only the main one writes.

    A run that replaces another trains in a subfolder, and moves up when it is whole.
    """

    def __init__(self, path: PathLike, *, resume: bool, force: bool) -> None:
        if resume and force:
            raise ProteinBertError("choose --resume or --force, not both")
        self._resume, self._force = resume, force
        self.path = Path(path).expanduser()
        self._replacement = self.path / _REPLACEMENT
        self._asked: dict[str, Any] = {}  # the run's settings
        self._names_inputs = self._is_held = False
        self._warnings: list[str] = []
        self.loss_unit = 1.0  # turns the trainer's losses into the labels' own unit
        self._work_in(self.path)

    def files(self) -> list[Path]:
        return _files_in(self.settings.parent)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Take the folder for this process alone, before anything in it is looked at."""
        if self.path.exists() and not self.path.is_dir():
            raise ProteinBertError(f"the output {self.path} is a file, not a folder")
        with contextlib.ExitStack() as stack:
            self._warnings = stack.enter_context(collecting_warnings())
            if is_main():
                for folder in reversed([self.path, *self.path.parents]):
                    if not folder.exists():
                        folder.mkdir(exist_ok=True)
                        stack.callback(_remove_if_empty, folder)
                busy = f"another process is training in {self.path}"
                stack.enter_context(claimed(self.path / "run", busy))
                self._settle_replacement()
                stack.callback(self._settle_replacement)
            self._is_held = True
            yield

    def resolve(
        self, given: Mapping[str, Any], config: PathLike | None, *groups: type
    ) -> list[Any]:
        """Return the run's settings, an instance of each group, if the folder can take that run."""
        is_replacing = bool(_files_in(self._replacement))
        if (self._resume and is_replacing) or (self._force and self.files()):
            self._work_in(self._replacement)
        resumed = self.settings if self._resume and self.settings.exists() else None
        stated = {name: value for name, value in given.items() if value is not None}
        settings = resolve(stated, config, resumed, *groups)
        self._asked = as_mapping(*settings)
        self._names_inputs = bool(config) or any(name in stated for name in PATHS)
        self._check_use()
        return settings

    def finished(self) -> dict[str, Any] | None:
        """Return the metrics of a resumed run that has nothing left to do."""
        if not (self._resume and self.metrics.exists()):
            return None
        log.info("the run in %s has already finished", self.path)
        metrics = dict(json.loads(self.metrics.read_bytes()))
        for message in metrics.get("warnings", []):
            warn(message)
        return metrics

    def has_lost_its_inputs(self) -> bool:
        """Tell whether this is a bare --resume of a finished run whose files are gone."""
        if self._names_inputs or not (self._resume and self.metrics.exists()):
            return False
        has_data = any(name in self._asked for name in ("input", "train", "benchmark"))
        return not (has_data and all(Path(path).exists() for path in files_named(self._asked)))

    def check_inputs(self, digests: Mapping[str, str]) -> None:
        """Refuse to resume from other data or weights, whether or not the run has finished."""
        if not (self._resume and self.settings.exists()):
            return
        saved, made_from = read_run_settings(self.settings)
        if made_from is not None:
            self._refuse_if_changed(differences(made_from, digests))
            return
        # Version 1 kept digests only in its checkpoint, and none of the test set.
        names = ("test",) if self.checkpoint.exists() else PATHS
        before, now = ({name: found.get(name) for name in names} for found in (saved, self._asked))
        self._refuse_if_changed(differences(before, now))
        if not self.checkpoint.exists():
            warn("this run is from an earlier release, so only its inputs' names could be checked")

    @contextlib.contextmanager
    def opened(
        self, settings: Mapping[str, Any], digests: Mapping[str, str] | None = None
    ) -> Iterator[None]:
        """Save the settings, and the digests of the inputs, in the folder."""
        with contextlib.nullcontext() if self._is_held else self.held():
            if is_main():
                self.settings.parent.mkdir(exist_ok=True)
                for stale in self.files() if self._force else []:
                    stale.unlink()  # of an earlier replacement, which never finished
                if not self.settings.exists():
                    contents = {"format_version": VERSIONS[RUN], **settings}
                    if digests:
                        contents[MADE_FROM] = dict(digests)
                    with atomic_output(self.settings) as partial:
                        partial.write_text(yaml.safe_dump(contents, sort_keys=False), "utf-8")
            yield

    def train(self, trainer: Trainer, data_digest: str, start: Weights, recipe: Any) -> None:
        """Save each epoch. With `resume`, go on from the last one saved, if any."""
        identity = {"the data": data_digest, "the starting weights": start.sha256}
        identity |= {name: str(value) for name, value in asdict(recipe).items()}
        if self._resume and self.checkpoint.exists():
            trainer.restore(self._read_checkpoint(identity))
        last_plot = time.monotonic()
        for _ in trainer.epochs():
            history = self._in_labels_unit(trainer.history)
            if is_main():
                save_plain({**stamp(RUN), **identity, "trainer": trainer.state()}, self.checkpoint)
                write_csv(self.history, Epoch._fields, history)
                if time.monotonic() - last_plot > _SECONDS_BETWEEN_PLOTS:
                    plot_losses(history, self.plot)
                    last_plot = time.monotonic()
            log.info("stage %s, epoch %d: lr %g, loss %.5g, validation loss %.5g", *history[-1])

    def finish(
        self, weights: Weights, trainer: Trainer | None, metrics: Mapping[str, Any]
    ) -> dict[str, Any]:
        history = self._in_labels_unit(trainer.history) if trainer else []
        contents = {
            **stamp(RUN),
            "model": str(self.path / self.model.name),
            "weights_origin": weights.origin,
            "weights_sha256": weights.sha256,
            "epochs": len(history),
            **metrics,
            "warnings": list(self._warnings),
        }
        if is_main():
            if history:
                write_csv(self.history, Epoch._fields, history)
                plot_losses(history, self.plot)
            write_checkpoint(weights, self.model)
            write_json(contents, self.metrics)
            self.checkpoint.unlink(missing_ok=True)
            self.folds.unlink(missing_ok=True)
        return contents

    def _work_in(self, folder: Path) -> None:
        self.settings = folder / "settings.yaml"
        self.checkpoint, self.folds = folder / "checkpoint.pt", folder / "folds.npz"
        self.history, self.plot = folder / "history.csv", folder / "loss.png"
        self.scores_plot, self.out_of_fold = folder / "scores.png", folder / "out_of_fold.csv"
        self.model, self.metrics = folder / "model.pt", folder / "metrics.json"

    def _check_use(self) -> None:
        for path in [*_files_in(self.path), *_files_in(self._replacement)]:
            check_not_input(path, files_named(self._asked))
        if self.files() and not (self._resume or self._force):
            raise ProteinBertError(
                f"{self.path} already holds a run. Pass --resume to go on with it, "
                "--force to replace it, or another --output"
            )
        if self._resume and self.files() and not self.settings.exists():
            raise ProteinBertError(f"{self.path} has no settings.yaml, so it cannot be resumed")

    def _settle_replacement(self) -> None:
        """Move a whole replacement up, and drop one that has no epoch to resume from."""
        new = {path.name: path for path in _files_in(self._replacement)}
        if "metrics.json" in new:
            (self.path / "metrics.json").unlink(missing_ok=True)
            if "model.pt" in new:  # nothing has moved yet, so all that is up there is old
                for old in _files_in(self.path):
                    if old.name not in new:
                        old.unlink()
            for name, path in new.items():
                if name not in _RESUMED_FROM:
                    path.replace(self.path / name)
        elif new.keys() & _RESUMED_FROM:
            return
        if self._replacement.exists():
            shutil.rmtree(self._replacement)

    def _in_labels_unit(self, history: list[Epoch]) -> list[Epoch]:
        unit = self.loss_unit
        return [e._replace(loss=e.loss * unit, valid_loss=e.valid_loss * unit) for e in history]

    def _refuse_if_changed(self, changes: list[str]) -> None:
        if changes:
            raise ProteinBertError(
                f"cannot resume {self.settings.parent}, since these have changed:\n"
                f"{bullet_list(changes)}\nChoose another --output, or --force to replace the run"
            )

    def _read_checkpoint(self, identity: Mapping[str, str]) -> Any:
        try:
            contents = load_plain(self.checkpoint, RUN)
        except ProteinBertError as error:
            raise ProteinBertError(f"cannot resume from {self.checkpoint}: {error}") from error
        stored = {name: contents.get(name, value) for name, value in identity.items()}
        self._refuse_if_changed(differences(stored, identity))
        return contents["trainer"]


def _files_in(folder: Path) -> list[Path]:
    return [folder / name for name in _FILES if (folder / name).exists()]


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
