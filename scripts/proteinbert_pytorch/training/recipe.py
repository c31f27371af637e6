"""The settings of a run, and the stages that follow from them. Imports no library."""

import math
import typing
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from ..errors import ProteinBertError
from ..sequences.entries import (
    ENCODING_HELP,
    FIRST_POSITION_HELP,
    FORMAT_HELP,
    ID_FROM_HELP,
    SPLIT_COLUMN_HELP,
    WILD_TYPE_HELP,
)
from ..spec.tasks import KINDS

Paths = str | list[str]

# Each recipe, and the settings in which it differs from the original.
RECIPES: dict[str, dict[str, Any]] = {
    "original": {},
    "probe": {},
    "probe-first": {"head_stage": False, "final_epochs": 0},
}
_USED_BY_A_PROBE = ("seq_len", "precision", "feature_cache_mb")
_RANGES = {
    "seq_len": (3, 65_536),  # the last stage doubles it
    **dict.fromkeys(("seed", "final_epochs", "feature_cache_mb"), (0, 2**31)),
}


class Stage(NamedTuple):
    name: str
    head_only: bool
    lr: float
    seq_len: int
    batch_size: int
    max_epochs: int
    adaptive: bool = True  # whether the validation loss cuts the rate and stops it
    keeps_best: bool = False  # whether its best epoch is kept even if it runs to its end


def setting(default: Any, help: str) -> Any:
    """Make a field that is also a flag and a YAML key."""
    return field(default=default, metadata={"help": help})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_type(annotation: Any) -> type:
    return next(iter(typing.get_args(annotation)), annotation)


@dataclass(frozen=True)
class Inputs:
    train: Paths | None = setting(None, "a labelled table or FASTA file, or one file per class")
    valid: Paths | None = setting(None, "another (default: a tenth of --train is held out)")
    test: Paths | None = setting(None, "another, scored at the end")
    task: str | None = setting(None, ", ".join(KINDS))
    per_residue: bool = setting(False, "one label per residue")
    weights: str | None = setting(None, "a weights file, or seeded (default: the published ones)")
    seq_column: str | None = setting(None, "the column of sequences")
    id_column: str | None = setting(None, "the column of ids")
    label_column: str | None = setting(None, "the column of labels")
    positive_label: str | None = setting(None, "which of a binary task's labels is the positive")
    label_separator: str | None = setting(None, "for multilabel (default: ; or | or a comma)")
    skip_invalid: bool = setting(False, "list invalid records and go on without them")
    benchmark: str | None = setting(None, "a benchmark's name, in place of the files and the task")
    data_dir: str | None = setting(None, "the benchmark's folder (default: download it)")
    max_records: int | None = setting(None, "use a random sample of each set, for a trial run")
    encoding: str | None = setting(None, ENCODING_HELP)
    id_from: str | None = setting(None, ID_FROM_HELP)
    raw_labels: bool = setting(False, "as the original: numbers unscaled, classes in text order")
    wild_type: str | None = setting(None, WILD_TYPE_HELP)
    first_position: int | None = setting(None, f"{FIRST_POSITION_HELP} (default: 1)")
    split_column: str | None = setting(None, SPLIT_COLUMN_HELP)
    split_by: str = setting("random", "what is held out whole: position, similarity or a column")
    folds: int | None = setting(None, "cross-validate in this many folds, then fit on everything")
    recipe: str = setting("original", "original, probe (a linear head, fast) or probe-first")

    def __post_init__(self) -> None:
        if self.max_records is not None and self.max_records < 1:
            raise ProteinBertError(f"max_records must be 1 or more, not {self.max_records}")
        if self.recipe not in RECIPES:
            raise ProteinBertError(
                f"recipe must be one of {', '.join(RECIPES)}, not {self.recipe!r}"
            )
        if self.folds is not None and self.folds < 2:
            raise ProteinBertError(f"folds must be 2 or more, not {self.folds}")


@dataclass(frozen=True)
class Recipe:
    """The defaults are the original's."""

    max_epochs: int = setting(40, "the most epochs in each of stages 1 and 2")
    final_epochs: int = setting(1, "epochs in stage 3, at twice seq_len and half the batch size")
    seq_len: int = setting(512, "padded length; longer records are left out, and counted")
    batch_size: int = setting(32, "records per step")
    head_stage: bool = setting(True, "begin with stage 1; untrained weights do better without")
    head_lr: float = setting(1e-2, "learning rate of stage 1, which trains the head alone")
    lr: float = setting(1e-4, "learning rate of stage 2, which trains everything")
    final_lr: float = setting(1e-5, "learning rate of stage 3")
    dropout: float = setting(0.5, "share of the head's inputs that are dropped")
    shuffle: bool = setting(True, "put the records in a new order each epoch")
    seed: int = setting(0, "of the head, the order and the dropout")
    precision: str = setting("fp32", "fp32 or bf16")
    feature_cache_mb: int = setting(2048, "memory for the features of stage 1 or of a probe")

    def __post_init__(self) -> None:
        _check(self)

    def stages(self) -> list[Stage]:
        half_batch = max(self.batch_size // 2, 1)
        stages = [
            Stage("head", True, self.head_lr, self.seq_len, self.batch_size, self.max_epochs),
            Stage("all", False, self.lr, self.seq_len, self.batch_size, self.max_epochs),
            Stage("long", False, self.final_lr, 2 * self.seq_len, half_batch, self.final_epochs),
        ]
        if not self.head_stage:
            del stages[0]
        return [stage for stage in stages if stage.max_epochs]

    def check_all_apply(self, given: Mapping[str, Any], method: str = "original") -> None:
        """Refuse a setting that was changed for a stage that does not run."""
        idle = {}
        if not self.head_stage:
            idle = dict.fromkeys(("head_lr", "feature_cache_mb"), "--no-head-stage")
        if not self.final_epochs:
            idle["final_lr"] = "--final-epochs 0"
        if method == "probe":
            idle = {name: "--recipe probe" for name in asdict(self) if name not in _USED_BY_A_PROBE}
            idle.pop("seed")  # of --max-records
        elif method == "probe-first":
            if self.head_stage:
                raise ProteinBertError("with --recipe probe-first, the probe is the head stage")
            idle["head_lr"] = "--recipe probe-first"
            idle.pop("feature_cache_mb")
        for name, cause in idle.items():
            if given.get(name) is not None and getattr(self, name) != getattr(Recipe, name):
                raise ProteinBertError(f"{flag(name)} has no effect with {cause}: leave it out")


@dataclass(frozen=True)
class PretrainingInputs:
    input: str | None = None
    weights: str | None = setting(None, "a weights file, or seeded (default: the published ones)")
    from_scratch: bool = setting(False, "start a new network of the published size")
    seq_column: str | None = setting(None, "a table's column of sequences")
    id_column: str | None = setting(None, "a table's column of ids")
    skip_invalid: bool = setting(False, "list invalid records and go on without them")
    encoding: str | None = setting(None, ENCODING_HELP)
    format: str | None = setting(None, FORMAT_HELP)
    id_from: str | None = setting(None, ID_FROM_HELP)


@dataclass(frozen=True)
class Pretraining:
    """The defaults are the original's, except that it trained until it was stopped."""

    max_epochs: int = setting(10, "epochs; each ends with a checkpoint and the held-out loss")
    steps_per_epoch: int = setting(100, "batches per epoch, drawn at random")
    seq_len: int | None = setting(None, "one length, in place of 128, 512 and 1024")
    batch_size: int | None = setting(None, "in place of 128, 64 and 32 for those lengths")
    lr: float = setting(2e-4, "learning rate")
    held_out: int = setting(512, "the most records to hold out, of a twentieth")
    seed: int = setting(0, "of the order, the noise and a new network")
    precision: str = setting("fp32", "fp32 or bf16")

    def __post_init__(self) -> None:
        _check(self)

    def batch_sizes(self) -> dict[int, int]:
        """Return the batch size for each seq_len."""
        usual = {128: 128, 512: 64, 1024: 32}
        lengths = [self.seq_len] if self.seq_len else usual
        return {length: self.batch_size or usual.get(length, 32) for length in lengths}

    def stages(self) -> list[Stage]:
        seq_len, batch_size = max(self.batch_sizes().items())
        return [Stage("pretrain", False, self.lr, seq_len, batch_size, self.max_epochs, False)]


def _check(settings: Any) -> None:
    for name, value in asdict(settings).items():
        if value is None or isinstance(value, bool):
            continue
        if name == "precision":
            holds, expected = value in ("fp32", "bf16"), "fp32 or bf16 for training"
        elif name == "dropout":
            holds, expected = 0 <= value < 1, "from 0 to below 1"
        elif name.endswith("lr"):
            holds, expected = 0 < value < math.inf, "above 0"
        else:
            least, most = _RANGES.get(name, (1, 2**31))
            holds, expected = least <= value <= most, f"from {least} to {most}"
        if not holds:
            raise ProteinBertError(f"{name} must be {expected}, not {value!r}")
