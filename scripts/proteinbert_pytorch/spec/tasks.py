"""What a fine-tuned model predicts. Imports no framework."""

from dataclasses import dataclass

from ..errors import ProteinBertError

KINDS = ("binary", "categorical", "numeric", "multilabel")
THRESHOLD = 0.5  # a probability from here up predicts the class

# The paper's benchmarks: each one's kind, and whether it is per residue.
BENCHMARKS = {
    "signalP_binary": ("binary", False),
    "fluorescence": ("numeric", False),
    "remote_homology": ("categorical", False),
    "stability": ("numeric", False),
    "ProFET_NP_SP_Cleaved": ("binary", False),
    "scop": ("categorical", False),
    "secondary_structure": ("categorical", True),
    "disorder_secondary_structure": ("binary", True),
    "PhosphositePTM": ("binary", True),
}
SYNTHETIC = "synthetic"


@dataclass(frozen=True)
class Task:
    kind: str
    per_residue: bool = False
    classes: tuple[str, ...] = ()  # for binary, the negative and then the positive
    separator: str = ";"  # between a protein's labels, for multilabel

    def __post_init__(self) -> None:
        check_kind(self.kind, self.per_residue)
        n = len(self.classes)
        fits = {"binary": n == 2, "categorical": n >= 2, "numeric": n == 0, "multilabel": n >= 1}
        if not fits[self.kind] or len(set(self.classes)) < n:
            raise ProteinBertError(
                f"a {self.kind} task cannot have the classes {list(self.classes)}"
            )

    @property
    def n_outputs(self) -> int:
        return 1 if self.kind in ("binary", "numeric") else len(self.classes)

    @property
    def metric(self) -> str:
        names = {"categorical": "accuracy", "numeric": "Spearman", "multilabel": "mean AUC"}
        return names.get(self.kind, "AUC")

    def __str__(self) -> str:
        return f"{self.kind} per {'residue' if self.per_residue else 'protein'}"


def check_kind(kind: str, per_residue: bool) -> None:
    if kind not in KINDS:
        raise ProteinBertError(f"the task must be one of {', '.join(KINDS)}, not {kind!r}")
    if kind == "multilabel" and per_residue:
        raise ProteinBertError("multilabel is per protein only: leave out --per-residue")


def check_threshold(threshold: float | None, task: Task) -> float:
    if threshold is None:
        return THRESHOLD
    if task.kind not in ("binary", "multilabel"):
        raise ProteinBertError(f"--threshold applies to binary and multilabel models, not {task}")
    if not 0 <= threshold <= 1:
        raise ProteinBertError(f"--threshold must be from 0 to 1, not {threshold}")
    return threshold
