"""What a reader is asked for, what it yields, and the limits that it keeps to."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import ProteinBertError, bullet_list, warn

MAX_LINE = 2_000_000  # characters
MAX_CELL = 1_000_000  # characters of a table's cell, or of a FASTA record
MAX_COLUMNS = 20_000
MAX_ID = 1_000

ID_SOURCES = ("word", "header", "number")
ENCODING_HELP = "of text files, such as gbk or utf-16 (default: UTF-8)"
WILD_TYPE_HELP = "a FASTA file of the protein that the table's variants, such as A24G, are of"
FIRST_POSITION_HELP = "the number of the wild type's first residue"
SPLIT_COLUMN_HELP = "the column that says train, valid or test, or none (default: set or split)"
FORMAT_HELP = "a Biopython format, such as genbank or stockholm"
ID_FROM_HELP = "word (the default): a FASTA header's first word; header: all of it; or number"

Label = str | tuple[str, ...]  # as typed in a cell, or a list's items, which are never split again


VARIANT_COLUMNS = (
    *("variant", "variants", "mutant", "mutants", "mutation", "mutations"),
    *("hgvs_pro", "hgvs_p", "aa_substitutions", "aa_change", "protein_change"),
)


class TableForm(NamedTuple):
    """What a model remembers of the table that it was trained on."""

    seq_column: str | None = None
    id_column: str | None = None
    label_column: str | None = None
    wild_type: str | None = None  # its sequence
    first_position: int = 1
    split_column: str | None = None  # as it was named, which may be "none"
    trained_on: str = ""  # the `fingerprint` of each sequence, with spaces between

    @staticmethod
    def from_json(text: str | None) -> "TableForm":
        stored = json.loads(text) if text and text.startswith("{") else {}
        return TableForm(**{name: stored[name] for name in TableForm._fields if name in stored})

    def numbering(self, seq: str, first_position: int | None) -> int:
        """Keep the number that was given or, for the remembered wild type, take its own."""
        if first_position is not None:
            return first_position
        return self.first_position if seq == self.wild_type else 1

    def as_json(self) -> str:
        return json.dumps(self._asdict())


class Layout(NamedTuple):
    """A table's column names, and which column holds what."""

    names: list[str]
    sequence: int
    id: int | None = None
    label: int | None = None
    split: int | None = None
    validation: int | None = None  # FLIP marks those rows in a second column
    group: int | None = None

    def name(self, index: int | None) -> str | None:
        return None if index is None else self.names[index]


class Entry(NamedTuple):
    """One record as it is written, before any cleaning."""

    id: str
    text: str
    place: str  # where a person finds it: "record 3", "line 12"
    problem: str | None = None
    label: Label = ""
    is_nucleic: bool = False  # whether the file itself says that it is DNA or RNA
    split: str = ""  # as marked: train, test and so on
    group: str = ""
    layout: Layout | None = None
    cells: Sequence[str] = ()  # the whole row


class ReadOptions(NamedTuple):
    """How the user wants a file read. A column that is None is found by its name."""

    sequence: str | None = None
    id: str | None = None
    label: str | None = None
    labelled: bool = False  # whether labels are needed at all
    encoding: str | None = None  # UTF-8 unless it is named
    format: str | None = None  # Biopython's name for it
    id_from: str | None = None
    wild_type: str | None = None  # the sequence that variants are of
    first_position: int | None = None
    split: str | None = None  # the column that marks the split, or "none"
    group: str | None = None
    is_binary: bool = False  # which of ProteinGym's two labels is meant
    remembered: TableForm = TableForm()  # used where the user says nothing
    keep_cells: bool = False

    @staticmethod
    def of(settings: Any) -> "ReadOptions":
        """Take them from parsed flags or from a run's settings, whichever of them it has."""
        get = vars(settings).get
        columns = get("seq_column"), get("id_column"), get("label_column")
        how = get("encoding"), get("format"), get("id_from")
        return ReadOptions(
            *columns,
            False,
            *how,
            first_position=get("first_position"),
            split=get("split_column"),
            keep_cells=bool(get("keep_columns")),
        )

    @property
    def names_columns(self) -> bool:
        return any(name is not None for name in (self.sequence, self.id, self.label))

    def check(self) -> None:
        if self.id_from not in (None, *ID_SOURCES):
            raise ProteinBertError(
                f"--id-from must be word, header or number, not {self.id_from!r}"
            )
        if self.id_from and self.id is not None:
            raise ProteinBertError("choose --id-from or --id-column, not both")


class Skipped(NamedTuple):
    id: str
    place: str
    reason: str

    def __str__(self) -> str:
        if self.id in ("", self.place):
            return f"{self.place}: {self.reason}"
        return f"{self.place} ({self.id[:80]}): {self.reason}"


def warn_of_skipped(source: str, skipped: Sequence[Skipped]) -> None:
    if skipped:
        listed = bullet_list([str(record) for record in skipped])
        warn(f"{source}: skipped {len(skipped)} of its records:\n{listed}")


def is_spelt_out(wild_type: str) -> bool:
    """Tell a wild type that is given as its sequence from the name of its file."""
    return len(wild_type) >= 20 and wild_type.isalpha() and wild_type.isupper()


def fingerprint(seq: str) -> str:
    return hashlib.blake2b(seq.encode(), digest_size=6).hexdigest()
