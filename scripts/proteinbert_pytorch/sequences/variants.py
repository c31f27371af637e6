"""The one parser of variants: A24G, A24G:L30P, HGVS such as p.Ala24Gly, and the wild type."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from Bio.Data.IUPACData import protein_letters_3to1_extended

from ..errors import ProteinBertError, bullet_list, first_few, warn
from .entries import VARIANT_COLUMNS, Entry, Layout, ReadOptions, Skipped, warn_of_skipped
from .tables import HEADER_WITHIN_LINES, has_header, is_sequence_name, table_entries
from .text import naming, read_lines

STANDARD_RESIDUES = "ACDEFGHIKLMNPQRSTVWY"
MAX_SCANNED_RESIDUES = 5000  # the work grows with the square of the length

_LETTERS = {code.upper(): letter for code, letter in protein_letters_3to1_extended.items()}
_STOPS = ("*", "TER", "STOP")
_WILD_TYPE = re.compile(r"_?WT|WILD[-_ ]?TYPE|_SY|=", re.IGNORECASE)
_ACCESSION = re.compile(r"^\S+?:(?=p\.)")
_BETWEEN = re.compile(r"[\s:;,/+|_&]+|(?<=[A-Z*=])-(?=[A-Z])")
_SUBSTITUTION = re.compile(r"([A-Z]{3}|[A-Z])(-?[0-9]{1,9})(STOP|[A-Z]{3}|[A-Z*=])")
_NOT_SUBSTITUTIONS = {
    r"(?:^|:)[cgnr]\.": "it is a change of nucleotides: give the change in the protein",
    r"(?i)\d[a-z]*(del|ins|dup|fs|ext)|\d-$": "only substitutions are read, not changes of length",
    r"\]\s*;\s*\[": "it names two alleles: give one protein per row",
}
_SAMPLED_SITES = 200
_SAMPLED_ROWS = 20


class Substitution(NamedTuple):
    wild_type: str
    position: int  # in the user's numbering
    mutant: str

    def __str__(self) -> str:
        return f"{self.wild_type}{self.position}{self.mutant}"


Variant = tuple[Substitution, ...]  # empty for the wild type


def variant_name(variant: Variant) -> str:
    return ":".join(map(str, variant)) or "WT"


def every_single(seq: str, first_position: int = 1) -> Iterator[Variant]:
    for position, residue in enumerate(seq, start=first_position):
        yield from (
            (Substitution(residue, position, to),) for to in STANDARD_RESIDUES if to != residue
        )


def mutated(seq: str, variant: Variant, first_position: int = 1) -> str:
    residues = list(seq)
    for change in variant:
        residues[change.position - first_position] = change.mutant
    return "".join(residues)


def read_variant_entries(path: Path, options: ReadOptions) -> list[Entry]:
    """Read a table's column of variants, or else one variant per line."""
    with naming(path):
        names = [options.sequence] if options.sequence else VARIANT_COLUMNS
        lines = list(read_lines(path, options._replace(sequence=names[0])))
        for name in names:
            columns = options._replace(sequence=name, id_from="number")
            if options.sequence or has_header(lines[:HEADER_WITHIN_LINES], columns):
                return list(table_entries(path, iter(lines), columns))
    numbered = ((at, line.strip()) for at, line in enumerate(lines, start=1))
    return [Entry("", text, f"line {at}") for at, text in numbered if text]


def read_variants(path: Path) -> list[str]:
    entries = read_variant_entries(path, ReadOptions())
    if bad := next((entry for entry in entries if entry.problem), None):
        raise ProteinBertError(f"cannot read {path}: {bad.place}: {bad.problem}")
    return [entry.text for entry in entries]


def listed_entries(texts: Iterable[str]) -> list[Entry]:
    return [Entry("", text, f"variant {number}") for number, text in enumerate(texts, start=1)]


def parse_variants(texts: Iterable[str], seq: str, first_position: int = 1) -> list[Variant]:
    """Parse one variant from each text, and refuse them all if one is invalid."""
    return list(check_variants(listed_entries(texts), seq, first_position)[0].values())


def check_variants(
    entries: Sequence[Entry], seq: str, first_position: int = 1, skip_invalid: bool = False
) -> tuple[dict[int, Variant], list[Skipped]]:
    """Return the valid variants by their entry's index, and the entries that were skipped."""
    variants, skipped = _sort_out(entries, seq, first_position, skip_invalid)
    warn_of_skipped("the variants", skipped)
    return variants, skipped


def is_variant(text: str) -> bool:
    try:
        return len(text) < 10_000 and bool(parse_variant(text))
    except ProteinBertError:
        return False


def as_proteins(
    source: str, entries: Iterable[Entry], options: ReadOptions, skip_invalid: bool
) -> Iterator[Entry]:
    """Pass sequences on as they are, and turn variants into the sequences that they stand for."""
    rest = iter(entries)
    top = list(itertools.islice(rest, _SAMPLED_ROWS))
    entries = itertools.chain(top, rest)
    layout = top[0].layout if top else None
    wild_type = options.wild_type or options.remembered.wild_type
    if not _are_variants(top, layout, bool(wild_type)):
        if layout and _variant_columns(layout) and len(top) > len({x.text for x in top}) == 1:
            warn(
                f"{source}: its rows have one and the same sequence, and its column of variants is "
                "not used. Pass --wild-type FILE, or name that column with --seq-column"
            )
        yield from entries
        return
    if not wild_type:
        raise ProteinBertError(
            f"{source} holds variants, not sequences. `finetune`, `predict` and `evaluate` take "
            "their protein as --wild-type FILE. `scan` takes such a file as --variants"
        )
    listed, first = list(entries), options.remembered.numbering(wild_type, options.first_position)
    variants, skipped = _sort_out(listed, wild_type, first, skip_invalid)
    problems, contradicted = iter(skipped), []
    spelt_out = [
        i for i, name in enumerate(layout.names if layout else []) if is_sequence_name(name)
    ]
    for index, entry in enumerate(listed):
        if index not in variants:
            yield entry._replace(problem=f"{entry.text[:40]!r}: {next(problems).reason}")
            continue
        seq = mutated(wild_type, variants[index], first)
        given = [entry.cells[i] for i in spelt_out if entry.cells and entry.cells[i] != entry.text]
        if any(text.upper().rstrip("*") not in (seq, wild_type) for text in given):
            contradicted.append(entry.id)
        yield entry._replace(text=seq)
    if contradicted:
        warn(
            f"{source}: its column of sequences is not the wild type with the row's variant, "
            f"which is what is used, in {first_few(contradicted)}"
        )


def _are_variants(top: list[Entry], layout: Layout | None, has_wild_type: bool) -> bool:
    texts = [entry.text.strip() for entry in top]
    if any(len(text) > 15 and text.isalpha() for text in texts):
        return False
    is_named = layout is not None and layout.sequence in _variant_columns(layout)
    n_variants = sum(map(is_variant, texts))
    if has_wild_type:
        return is_named or n_variants > 0 or any(map(_WILD_TYPE.fullmatch, texts))
    return n_variants > 0 and (is_named or 2 * n_variants > len(texts))


def _variant_columns(layout: Layout) -> list[int]:
    return [i for i, name in enumerate(layout.names) if name.casefold() in VARIANT_COLUMNS]


def _sort_out(
    entries: Sequence[Entry], seq: str, first_position: int, skip_invalid: bool
) -> tuple[dict[int, Variant], list[Skipped]]:
    variants, skipped = {}, []
    sites: set[tuple[str, int]] = set()
    for index, entry in enumerate(entries):
        try:
            if entry.problem:
                raise ProteinBertError(entry.problem)
            variant = parse_variant(entry.text)
            sites.update((change.wild_type, change.position) for change in variant)
            _check_against(variant, seq, first_position)
            variants[index] = variant
        except ProteinBertError as error:
            skipped.append(Skipped(entry.text[:80], entry.place, str(error)))
    n_fitting = _n_fitting(sites, seq, first_position)
    advice = _numbering_advice(sites, seq, n_fitting)
    # With the wrong numbering, those that fit do so by chance, so skipping the rest is no cure.
    is_misnumbered = 2 * n_fitting < len(sites)
    if not variants or (skipped and (is_misnumbered or not skip_invalid)):
        problems = [str(record) for record in skipped] or ["there are none"]
        if variants and not is_misnumbered:
            advice += "\nCorrect them, or pass --skip-invalid to go on without them"
        raise ProteinBertError(f"the variants cannot be used:\n{bullet_list(problems)}{advice}")
    if advice:
        warn(advice.strip())
    if to_x := [variant_name(v) for v in variants.values() if any(c.mutant == "X" for c in v)]:
        warn(f"X is read as an unknown residue, not as a stop, in {first_few(to_x)}")
    return variants, skipped


def parse_variant(text: str) -> Variant:
    """Parse one variant. Whatever stands between substitutions joins them."""
    for pattern, problem in _NOT_SUBSTITUTIONS.items():
        if re.search(pattern, text):
            raise ProteinBertError(problem)
    bare = re.sub(r"""\b[pP]\.|[][()"']""", "", _ACCESSION.sub("", text.strip())).strip().upper()
    if _WILD_TYPE.fullmatch(bare):
        return ()
    parts = [part for part in _BETWEEN.split(bare) if part]
    if not parts:
        raise ProteinBertError("no variant; write WT for the wild type")
    changes = tuple(map(_substitution, parts))
    if len({change.position for change in changes}) < len(changes):
        raise ProteinBertError("it changes one position twice")
    return changes


def _substitution(text: str) -> Substitution:
    if match := _SUBSTITUTION.fullmatch(text):
        wild_type, mutant = (_LETTERS.get(code, code) for code in (match[1], match[3]))
        mutant = wild_type if mutant == "=" else "*" if mutant in _STOPS else mutant
        if len(wild_type) == 1 and len(mutant) == 1 and mutant in f"{STANDARD_RESIDUES}UX*":
            return Substitution(wild_type, int(match[2]), mutant)
    raise ProteinBertError("expected a substitution such as A24G, A24G:L30P or p.Ala24Gly")


def _check_against(variant: Variant, seq: str, first: int) -> None:
    for wild_type, position, mutant in variant:
        if not first <= position < first + len(seq):
            raise ProteinBertError(f"positions run from {first} to {first + len(seq) - 1}")
        if (actual := seq[position - first]) != wild_type:
            raise ProteinBertError(f"position {position} is {actual}, not {wild_type}")
        if mutant == "*":
            raise ProteinBertError("a stop, where the model needs a substitution such as A24G")


def _n_fitting(sites: Iterable[tuple[str, int]], seq: str, first: int) -> int:
    return sum(0 <= at - first < len(seq) and seq[at - first] == letter for letter, at in sites)


def _numbering_advice(sites: set[tuple[str, int]], seq: str, n_fitting: int) -> str:
    """Say which first position would fit more of the wild-type residues, if any would."""
    if n_fitting == len(sites):
        return ""
    votes = Counter(
        position - found.start()
        for letter, position in sorted(sites)[:: len(sites) // _SAMPLED_SITES + 1]
        for found in re.finditer(letter, seq)
    )
    fits = {first: _n_fitting(sites, seq, first) for first, _ in votes.most_common(5)}
    most = max(fits.values(), default=0)
    if most <= n_fitting or 2 * most <= len(sites):
        return ""
    best = " or ".join(f"--first-position {first}" for first, n in fits.items() if n == most)
    share = "All" if most == len(sites) else f"{most} of {len(sites)}"
    return f"\n{share} positions fit with {best}"


def check_whole_scan(n_residues: int) -> None:
    if n_residues > MAX_SCANNED_RESIDUES:
        raise ProteinBertError(
            f"a whole scan takes at most {MAX_SCANNED_RESIDUES} residues, not {n_residues}: "
            "list the --variants that matter"
        )
