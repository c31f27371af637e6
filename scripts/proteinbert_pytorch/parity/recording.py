"""Outputs of the official package, kept in an npz so that checking needs no TensorFlow."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.files import atomic_output
from ..data.formats import RECORDING, stamp
from ..errors import ProteinBertError
from .cases import Case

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
