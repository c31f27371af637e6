"""The settings of a run, and the stages that follow from them. Imports no library."""

import math
import typing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import ProteinBertError
from ..tasks import KINDS

_MAX_SEQ_LEN = 65_536  # the last stage doubles it


class Stage(NamedTuple):
    name: str
    head_only: bool
    lr: float
    seq_len: int
    batch_size: int
    max_epochs: int


def setting(default: Any, help: str) -> Any:
    """A field that is also a flag and a YAML key."""
    return field(default=default, metadata={"help": help})


def value_type(annotation: Any) -> type:
    return next(iter(typing.get_args(annotation)), annotation)


@dataclass(frozen=True)
class Inputs:
    train: str | None = setting(None, "a table of sequences and labels")
    valid: str | None = setting(None, "another (default: a tenth of --train is held out)")
    test: str | None = setting(None, "another, scored at the end")
    task: str | None = setting(None, ", ".join(KINDS))
    per_residue: bool = setting(False, "one label a residue")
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

    def __post_init__(self) -> None:
        if self.max_records is not None and self.max_records < 1:
            raise ProteinBertError(f"max_records must be 1 or more, not {self.max_records}")


@dataclass(frozen=True)
class Recipe:
    """The defaults are the original's."""

    max_epochs: int = setting(40, "the most epochs in each of stages 1 and 2")
    final_epochs: int = setting(1, "epochs in stage 3, at twice seq_len and half the batch size")
    seq_len: int = setting(512, "padded length; longer records are left out, and counted")
    batch_size: int = setting(32, "records a step")
    head_stage: bool = setting(True, "begin with stage 1; untrained weights do better without")
    head_lr: float = setting(1e-2, "learning rate of stage 1, which trains the head alone")
    lr: float = setting(1e-4, "learning rate of stage 2, which trains everything")
    final_lr: float = setting(1e-5, "learning rate of stage 3")
    dropout: float = setting(0.5, "share of the head's inputs that are dropped")
    shuffle: bool = setting(True, "put the records in a new order each epoch")
    seed: int = setting(0, "of the head, the order and the dropout")
    precision: str = setting("fp32", "fp32 or bf16")
    feature_cache_mb: int = setting(2048, "memory for stage 1's features; the rest are recomputed")

    def __post_init__(self) -> None:
        rules = {
            "max_epochs": (self.max_epochs >= 1, "1 or more"),
            "final_epochs": (self.final_epochs >= 0, "0 or more"),
            "seq_len": (3 <= self.seq_len <= _MAX_SEQ_LEN, f"from 3 to {_MAX_SEQ_LEN}"),
            "batch_size": (self.batch_size >= 1, "1 or more"),
            "head_lr": (0 < self.head_lr < math.inf, "above 0"),
            "lr": (0 < self.lr < math.inf, "above 0"),
            "final_lr": (0 < self.final_lr < math.inf, "above 0"),
            "dropout": (0 <= self.dropout < 1, "from 0 to below 1"),
            "seed": (0 <= self.seed < 2**32, "from 0 to 4294967295"),
            "precision": (self.precision in ("fp32", "bf16"), "fp32 or bf16 for training"),
            "feature_cache_mb": (self.feature_cache_mb >= 0, "0 or more"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise ProteinBertError(f"{name} must be {expected}, not {getattr(self, name)!r}")

    def stages(self) -> list[Stage]:
        half_batch = max(self.batch_size // 2, 1)
        stages = [
            Stage("head", True, self.head_lr, self.seq_len, self.batch_size, self.max_epochs),
            Stage("all", False, self.lr, self.seq_len, self.batch_size, self.max_epochs),
            Stage("long", False, self.final_lr, 2 * self.seq_len, half_batch, self.final_epochs),
        ]
        return [stage for stage in stages[not self.head_stage :] if stage.max_epochs]
