"""Finds the header and the columns of a delimited table. Every cell stays text."""

import functools
import importlib.util
import itertools
import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ProteinBertError, warn
from .entries import MAX_CELL, MAX_COLUMNS, MAX_LINE, VARIANT_COLUMNS, Entry, Layout, ReadOptions

log = logging.getLogger(__name__)

Columns = ReadOptions  # its name in the first release

_DELIMITERS = ",\t;|"
HEADER_WITHIN_LINES = 30
_EXCEL_CELL = 32_767
# These are matched against names in lower case, without spaces and punctuation.
_SEQUENCE_NAME = re.compile(
    r"(protein|peptide|aa|aminoacid|mutated)?seq(uence)?s?(aa)?|peptide|primary|(蛋白质?|氨基酸)?序列"
)
_ID_NAMES = (
    *("id", "seqid", "sequenceid", "proteinid", "identifier", "accession", "entry", "name"),
    "编号",
)
LABEL_NAMES = ("label", "labels", "target", "class", "y", "标签")
_SCORE_NAMES = ("DMS_score", "score", "fitness", "log_fitness")  # ProteinGym's, MaveDB's and others
SPLIT_NAMES = ("set", "split", "partition", "subset", "train/test")
_LIKE_A_RECORD = re.compile(r"[A-Z]{3,}\*?|[a-z]{20,}\*?|([A-Z]\d+[A-Z*]\W?)+")


def _own_csv() -> Any:
    """Load a second copy of the csv reader, since its limit on a cell is the whole process's."""
    spec = importlib.util.find_spec("_csv")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_CELL)
    return module


_csv = _own_csv()


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    names: list[str]


def table_entries(path: Path, lines: Iterator[str], columns: ReadOptions) -> Iterator[Entry]:
    top = list(itertools.islice(lines, HEADER_WITHIN_LINES))
    header = _find_header(path, top, columns)
    at = find_columns(header.names, columns)
    _check_lines_above(path, top, header, at.sequence)
    body = itertools.chain(top[header.lines_above + 1 :], lines)
    rows = _rows(body, header.delimiter, first_line=header.lines_above + 2)
    for number, (line_number, row) in enumerate(rows, start=1):
        cells = row + [""] * (len(header.names) - len(row))
        yield Entry(
            id=f"row{number}" if at.id is None else cells[at.id],
            text=cells[at.sequence],
            place=f"data row {number}, line {line_number}",
            problem=_row_problem(cells, header.names, at.sequence),
            label=_cell(cells, at.label),
            split=split_mark(_cell(cells, at.split), _cell(cells, at.validation)),
            group=_cell(cells, at.group),
            layout=at,
            cells=cells,
        )


def has_header(top: list[str], columns: ReadOptions) -> bool:
    return any(_sequence_indices(_split(line, i).names, columns) for i, line in enumerate(top))


def has_sequence_column(top: list[str]) -> bool:
    return any(_matches(_split(line, i).names, None) for i, line in enumerate(top))


def split_mark(split: str, validation: str) -> str:
    """FLIP's validation rows are marked as train, with True in a second field."""
    is_valid = split.casefold() == "train" and validation.casefold() in ("true", "1", "1.0")
    return "valid" if is_valid else split


def is_sequence_name(text: str) -> bool:
    return bool(_matches([text], None))


def find_columns(names: list[str], options: ReadOptions) -> Layout:
    """Choose among a table's or a DataFrame's columns. No column is taken for two things."""
    found = (
        _named(names, options.sequence) if options.sequence else _sequence_indices(names, options)
    )
    at = Layout(names, _only(found, names, "--seq-column"))
    if options.labelled:
        at = at._replace(label=_label_index(names, options))
        if at.label == at.sequence:
            raise ProteinBertError(f"{names[at.sequence]!r} cannot hold both sequences and labels")
        at = _with_split_columns(at, options)
    if options.id is not None:
        return at._replace(id=_only(_named(names, options.id), names, "--id-column"))
    if options.id_from == "number":
        return at
    if found := _first_named(names, [options.remembered.id_column, *_ID_NAMES], at):
        at = at._replace(id=_only(found, names, "--id-column"))
        log.info("ids come from column %r", at.name(at.id))
    elif len(names) > 1 and not options.labelled:
        log.info("the ids are row1, row2, ...; --id-column takes them from a column")
    return at


def _sequence_indices(names: list[str], options: ReadOptions) -> list[int]:
    """Find the column of sequences or of variants. With --wild-type, variants come first."""
    if options.sequence is not None:
        return _matches(names, options.sequence)
    sequences, variants = _matches(names, None), _first_named(names, VARIANT_COLUMNS)
    if options.wild_type:
        return variants or sequences
    usual = (variants or sequences) if options.remembered.wild_type else (sequences or variants)
    return _first_named(names, [options.remembered.seq_column]) or usual


def _with_split_columns(at: Layout, options: ReadOptions) -> Layout:
    if options.group is not None:
        at = at._replace(group=_only(_named(at.names, options.group), at.names, "--split-by"))
    if (options.split or options.remembered.split_column) == "none":
        return at
    usual = options.remembered.split_column, *SPLIT_NAMES
    found = _named(at.names, options.split) if options.split else _first_named(at.names, usual, at)
    if found or options.split:
        validation = next(iter(_matches(at.names, "validation")), None)
        at = at._replace(split=_only(found, at.names, "--split-column"), validation=validation)
    return at


def _first_named(
    names: list[str], choices: Iterable[str | None], at: Layout | None = None
) -> list[int]:
    """Find the first of these names that the table has, among the columns not yet taken."""
    taken = (at.sequence, at.label) if at else ()
    found = ([i for i in _matches(names, name) if i not in taken] for name in choices if name)
    return next(filter(None, found), [])


def _cell(cells: list[str], index: int | None) -> str:
    return "" if index is None else cells[index]


def _rows(lines: Iterable[str], delimiter: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that has anything in it, with the line that it starts on."""
    line_number, size = first_line, 0

    def metered() -> Iterator[str]:
        nonlocal size
        for line in lines:
            size += len(line)
            if size > MAX_LINE:
                raise _csv.Error(f"the row is past the limit of {MAX_LINE} characters")
            yield line

    reader = _csv.reader(metered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            _check_width(len(row), line_number)
            if any(cells := [cell.strip() for cell in row]):
                yield line_number, cells
            line_number, size = first_line + reader.line_num, 0
    except _csv.Error as error:
        raise _unreadable(error, line_number) from error


def _unreadable(error: Exception, line_number: int) -> ProteinBertError:
    problem = str(error)
    if "field limit" in problem:
        problem = f"a cell is past the limit of {MAX_CELL} characters"
    return ProteinBertError(f"line {line_number}: {problem}. Check its quotes")


def _check_width(n_cells: int, line_number: int) -> None:
    if n_cells > MAX_COLUMNS:
        raise ProteinBertError(f"line {line_number} is past the limit of {MAX_COLUMNS} columns")


def _row_problem(cells: list[str], names: list[str], sequence_at: int) -> str | None:
    if cells == names:
        return "the header again"  # or "seq" would pass for a peptide
    if any(cells[len(names) :]):
        return f"{len(cells)} cells, but the header has {len(names)}"
    if len(cells[sequence_at]) == _EXCEL_CELL:
        return f"exactly {_EXCEL_CELL} characters, which is where Excel cuts a cell: use FASTA"
    return None


def _find_header(path: Path, top: list[str], options: ReadOptions) -> _Header:
    splits = [_split(line, index) for index, line in enumerate(top)]
    filled = [split for split in splits if any(split.names)]
    wanted = options.sequence
    if wanted and wanted.isdecimal() and not (filled and wanted in filled[0].names):
        return _header_of_numbered_column(path, filled, int(wanted))
    candidates = [split for split in filled if _sequence_indices(split.names, options)]
    if not candidates:
        raise _no_sequence_column(filled, options)
    # A lone "Sequences" above a wider header is a title.
    header = next((header for header in candidates if any(header.names[1:])), candidates[0])
    if len(header.names) == 1 and header.names[0].isupper() and not wanted:
        warn(f"{path}: {header.names[0]} is read as the column's name, not as a peptide")
    return header


def _header_of_numbered_column(path: Path, filled: list[_Header], number: int) -> _Header:
    """Take the first line that is wide enough, unless that line is itself a record."""
    wide = [split for split in filled if 1 <= number <= len(split.names)]
    if not wide:
        raise ProteinBertError(
            f"--seq-column is {number}, but it has no such column; the first is 1"
        )
    first, *below = (split.names[number - 1] for split in wide[:2])
    is_like_next = any(text.islower() and text.isalpha() and first.islower() for text in below)
    if is_sequence_name(first) or not (_LIKE_A_RECORD.fullmatch(first) or is_like_next):
        return wide[0]
    warn(f"{path} seems to have no header, so {first[:20]!r} is read as the first sequence")
    names = [str(n) for n in range(1, len(wide[0].names) + 1)]
    return _Header(wide[0].lines_above - 1, wide[0].delimiter, names)


def _no_sequence_column(filled: list[_Header], options: ReadOptions) -> ProteinBertError:
    widest = max(filled, key=lambda split: sum(map(bool, split.names)), default=_Header(0, ",", []))
    n_alike = sum(len(split.names) == len(widest.names) for split in filled)
    is_one_heading = len(widest.names) == 1 and len(widest.names[0].split()) <= 2
    is_table = is_one_heading or (len(widest.names) > 1 and 2 * n_alike >= len(filled))
    wanted = repr(options.sequence) if options.sequence else "seq or sequence"
    fix = "Name one with --seq-column"
    if options.labelled and not _label_indices(widest.names, options):
        fix += ", and one with --label-column"
    if is_table:
        fix = f"Columns found: {_show(widest.names)}. {fix}"
    return ProteinBertError(
        f"it does not start with > as FASTA does, and as a table it has no column called {wanted}. "
        f"{fix}. For another format, such as genbank or stockholm, pass --format NAME"
    )


def _check_lines_above(path: Path, top: list[str], header: _Header, sequence_at: int) -> None:
    """A title above the header is passed over. A record there would vanish, so it is refused."""
    above = top[: max(header.lines_above, 0)]
    for index, line in enumerate(above):
        cells = _split(line, index).names
        if len(cells) == len(header.names) and _LIKE_A_RECORD.fullmatch(cells[sequence_at]):
            raise ProteinBertError(
                f"line {index + 1} looks like a record, but the first line that could be a header "
                f"is line {header.lines_above + 1}. Put the header at the top"
            )
    if any(line.strip() for line in above):
        warn(f"{path}: the header is on line {header.lines_above + 1}; what is above is ignored")


def _split(line: str, index: int) -> _Header:
    """Split the line as a header, by the delimiter that gives it the most cells."""
    options, failure = [], None
    for delimiter in _DELIMITERS:
        try:
            cells: list[str] = next(
                _csv.reader([line], delimiter=delimiter, skipinitialspace=True), []
            )
        except _csv.Error as error:
            failure = error
            continue
        # Too wide a split is a cell's own content, such as a long protein's labels.
        if len(cells) > MAX_COLUMNS and index:
            continue
        _check_width(len(cells), index + 1)
        options.append(_Header(index, delimiter, [cell.strip() for cell in cells]))
    if not options:
        raise _unreadable(failure or ValueError("it has too many columns"), index + 1)
    # A TSV's names may hold commas, but a CSV's hold no tabs.
    return max(options, key=lambda h: (h.delimiter == "\t" and len(h.names) > 1, len(h.names)))


def _label_index(names: list[str], options: ReadOptions) -> int:
    found = _label_indices(names, options)
    if not (found or options.label):
        raise ProteinBertError(
            f"it has no column called label. Columns found: {_show(names)}. "
            "Name one with --label-column"
        )
    index = _only(found, names, "--label-column")
    log.info("labels come from column %r", names[index])
    is_guess = not options.label and names[index] != options.remembered.label_column
    if is_guess and not names[index].startswith("DMS_score"):
        if others := [names[i] for i in _first_named(names, _SCORE_NAMES) if i != index]:
            warn(f"labels are taken from {names[index]!r}, not {others[0]!r}: see --label-column")
    return index


def _label_indices(names: list[str], options: ReadOptions) -> list[int]:
    if options.label:
        return _named(names, options.label)
    if found := _first_named(names, [options.remembered.label_column]):
        return found
    if found := [i for name in LABEL_NAMES for i in _matches(names, name)]:
        return found
    if options.is_binary and (found := _matches(names, "DMS_score_bin")):
        return found
    return [i for name in _SCORE_NAMES for i in _matches(names, name)]


def _named(names: list[str], wanted: str | None) -> list[int]:
    """Find a column by its name or, if none has that name, by its number from 1."""
    found = _matches(names, wanted)
    if not found and wanted and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return [int(wanted) - 1]
    return found


def _matches(names: list[str], wanted: str | None) -> list[int]:
    """Find the wanted name or, for None, any usual name of a column of sequences."""
    short = _plain_names(tuple(names))
    if wanted is None:
        return [i for i, name in short.items() if _SEQUENCE_NAME.fullmatch(name)]
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in short.items() if name and name == _plain(wanted)]


def _only(found: list[int], names: list[str], option: str) -> int:
    if len(found) != 1:
        fitting = f"{_show([names[i] for i in found])} all fit" if found else "no column fits"
        raise ProteinBertError(
            f"{fitting} {option}. Give the name, or the number from 1, of one of: {_show(names)}"
        )
    return found[0]


@functools.lru_cache(maxsize=1)  # one header is searched for many names
def _plain_names(names: tuple[str, ...]) -> dict[int, str]:
    return {i: _plain(name) for i, name in enumerate(names) if len(name) <= 200}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _show(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:30])
