"""The self-check's inputs, and the official package's outputs for them, stored in an npz."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import ProteinBertError
from ..files.formats import RECORDING, stamp
from ..files.outputs import atomic_output
from ..spec.architecture import ADDED_TOKENS, FIRST_AUTO_SEQ_LEN, ModelConfig
from ..spec.tokens import padded_length

_ANNOTATIONS_SET = 20
_SAMPLED_POSITIONS = 8


@dataclass(frozen=True, eq=False)
class Case:
    sequence: str
    seq_len: int
    annotations: NDArray[np.float32]  # (n_annotations,)
    positions: NDArray[np.int64]  # at which the per-residue values are kept

    def __str__(self) -> str:
        annotated = ", annotated" if self.annotations.any() else ""
        return f"{len(self.sequence)} residues at seq_len {self.seq_len}{annotated}"


def quick_cases(proteins: Sequence[str], config: ModelConfig) -> list[Case]:
    """Small enough to store: padding folded in every block, then in only the first three."""
    shortest, longest = min(proteins, key=len), max(proteins, key=len)
    partly_folded = len(longest) + ADDED_TOKENS + 7 * config.reach
    return [
        _case(shortest, padded_length(len(shortest), "auto"), config, annotated=False, sample=True),
        _case(longest, partly_folded, config, annotated=True, sample=True),
    ]


def sweep_cases(proteins: Sequence[str], config: ModelConfig) -> list[Case]:
    """Lengths from 1 to 2,000, and both sides of each point where a block stops folding."""
    full = FIRST_AUTO_SEQ_LEN - ADDED_TOKENS
    # Block k folds nothing once there are 2 * reach * k + 1 PADs or fewer.
    stops = [full - (2 * config.reach * k + 1) for k in range(config.n_blocks + 1)]
    around_stops = [stop + offset for stop in stops for offset in (-2, -1, 0, 1)]
    lengths = sorted({1, 2, 3, 20, 70, 150, 511, 1022, 1023, 2000, *around_stops})
    shapes = [(n, padded_length(n, "auto")) for n in lengths if n > 0]
    shapes += [(n, padded_length(n, "fit")) for n in (1, 70)]
    return [
        _case(_stretch(proteins, n, index), seq_len, config, annotated=index % 3 == 1, sample=False)
        for index, (n, seq_len) in enumerate(shapes)
    ]


def _stretch(proteins: Sequence[str], length: int, turn: int) -> str:
    """The start of a protein that is long enough or, failing that, of several joined."""
    long_enough = [protein for protein in proteins if len(protein) >= length]
    if long_enough:
        return long_enough[turn % len(long_enough)][:length]
    joined = "".join(proteins)
    return (joined * (length // len(joined) + 1))[:length]


def _case(seq: str, seq_len: int, config: ModelConfig, *, annotated: bool, sample: bool) -> Case:
    annotations = np.zeros(config.n_annotations, np.float32)
    if annotated:
        random = np.random.RandomState(len(seq))
        annotations[random.randint(config.n_annotations, size=_ANNOTATIONS_SET)] = 1
    positions = np.linspace(0, seq_len - 1, _SAMPLED_POSITIONS if sample else seq_len)
    return Case(seq, seq_len, annotations, positions.round().astype(np.int64))


STORED = Path(__file__).with_name("official_seeded.npz")


class Outputs(NamedTuple):
    tokens: NDArray[Any]  # (seq_len,)
    per_protein: NDArray[Any]  # all hidden layers: 15,599
    per_residue: NDArray[Any]  # all hidden layers: (the case's positions, 1,562)
    attention: NDArray[Any]  # (blocks, heads, seq_len)


@dataclass(frozen=True)
class Recording:
    weights_origin: str
    weights_sha256: str
    results: list[tuple[Case, Outputs]]


def write_recording(recording: Recording, target: Path) -> None:
    arrays: dict[str, Any] = {
        **stamp(RECORDING),
        "weights_origin": recording.weights_origin,
        "weights_sha256": recording.weights_sha256,
        "n_cases": len(recording.results),
    }
    for index, (case, outputs) in enumerate(recording.results):
        fields = {**vars(case), **outputs._asdict()}
        arrays.update({f"{index}/{name}": value for name, value in fields.items()})
    with atomic_output(target) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_recording(path: Path) -> Recording:
    try:
        with np.load(path, allow_pickle=False) as file:
            found = {name: file[name].item() for name in stamp(RECORDING)}
            if found != stamp(RECORDING):
                raise ValueError(f"it has {found}")
            results = [_read_result(file, index) for index in range(int(file["n_cases"]))]
            if not results:
                raise ValueError("it holds no cases")
            return Recording(str(file["weights_origin"]), str(file["weights_sha256"]), results)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise ProteinBertError(
            f"{path} is not a whole file from scripts/tools/record_official_outputs.py: {error}"
        ) from error


def _read_result(file: Any, index: int) -> tuple[Case, Outputs]:
    case = Case(
        sequence=str(file[f"{index}/sequence"]),
        seq_len=int(file[f"{index}/seq_len"]),
        annotations=file[f"{index}/annotations"],
        positions=file[f"{index}/positions"],
    )
    return case, Outputs(*(file[f"{index}/{name}"] for name in Outputs._fields))
