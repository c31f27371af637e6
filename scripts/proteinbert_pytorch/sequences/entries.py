"""What a reader is asked for, what it yields, and the limits that it keeps to."""

from typing import Any, NamedTuple

from ..errors import ProteinBertError

MAX_LINE = 2_000_000  # characters
MAX_CELL = 1_000_000  # characters of a table's cell, or of a FASTA record
MAX_COLUMNS = 20_000
MAX_ID = 1_000

ID_SOURCES = ("word", "header", "number")
ENCODING_HELP = "of text files, such as gbk or utf-16 (default: UTF-8)"
FORMAT_HELP = "a Biopython format, such as genbank or stockholm"
ID_FROM_HELP = "word (the default): a FASTA header's first word; header: all of it; or number"

Label = str | tuple[str, ...]  # as typed in a cell, or a list's items, which are never split again


class Entry(NamedTuple):
    """One record as it is written, before any cleaning."""

    id: str
    text: str
    place: str  # where a person finds it: "record 3", "line 12"
    problem: str | None = None
    label: Label = ""
    is_nucleic: bool = False  # whether the file itself says that it is DNA or RNA


class ReadOptions(NamedTuple):
    """How the user wants a file read. A column that is None is found by its name."""

    sequence: str | None = None
    id: str | None = None
    label: str | None = None
    labelled: bool = False  # whether labels are needed at all
    encoding: str | None = None  # UTF-8 unless it is named
    format: str | None = None  # Biopython's name for it
    id_from: str | None = None

    @staticmethod
    def of(settings: Any) -> "ReadOptions":
        """Take them from parsed flags or from a run's settings, whichever of them it has."""
        get = vars(settings).get
        columns = get("seq_column"), get("id_column"), get("label_column")
        return ReadOptions(*columns, False, get("encoding"), get("format"), get("id_from"))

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
