"""From a sequence as people type it to the residues that the model reads.

Cleaning may do only what cannot change which protein is meant. Text that surely is not a plain
sequence is refused. Text that may not be one is read, and the record is named in a warning.
"""

import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from Bio.Data.IUPACData import protein_letters_3to1_extended

from ..errors import ProteinBertError, first_few, warn
from ..spec.tokens import SeqLen, as_sequence_list, length_problem, most_residues

ALIGNMENT_SAMPLE = 1000  # records, from the top of a file

_CODE = f"(?:{'|'.join([*protein_letters_3to1_extended, 'Ter'])})"
_REFUSED = {
    "three-letter codes: write one letter per residue": re.compile(
        rf"{_CODE}{{2,}}\*?|(?i:{_CODE}(?:[-. ]+{_CODE})+)"
    ),
    "flanking residues around a peptide, as in K.PEPTIDE.R: give the peptide alone": re.compile(
        r"[A-Z-]\.[A-Za-z]+\.[A-Z-]"
    ),
    "a word, not a sequence": re.compile(r"[A-Z][a-z]{2,14}"),
}
_END_GROUP = re.compile(r"^(ac|acetyl|h|boc|fmoc|biotin|fitc|pal|myr)-|-(oh|cooh|amide|ome)$", re.I)
_UPPER_CASE_CODES = re.compile(rf"(?i:{_CODE}{{3,}})")
_NOT_A_LETTER = re.compile("[^A-Za-z]")
_OUTSIDE_VOCABULARY = re.compile("[BZJO]")
_RARE = re.compile("[BZJOU]", re.IGNORECASE)
_WITHOUT_INSERTIONS = str.maketrans("", "", "abcdefghijklmnopqrstuvwxyz.")
_AS_PATTERN = str.maketrans(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", "A" * 26 + "a" * 26
)

_DOUBTS = {
    "gaps": "alignment gaps (- or .) are removed",
    "dashes": "dashes are removed, though the input is not an alignment. If a dash marks a stop, "
    "a second chain or an end group, the result is wrong",
    "spaces": "spaces are removed, though they do not divide the sequence into blocks of ten",
    "mixed_case": "mixed upper and lower case is read as upper case, though the input is not an "
    "alignment. If the case marks something, such as a modified residue, that is lost",
    "lower_word": "a short lower-case text among upper-case sequences is read as a peptide",
    "codes": "what could be three-letter codes is read as one residue per letter",
    "other_residues": "B, Z, J and O are read as <OTHER>, as in the original",
    "unknown_residues": "half of the residues or more are X or U",
    "dna_like": "sequences that look like DNA or RNA are read as proteins",
    "labels": "long runs of a few letters are read as residues, though they look like a line of "
    "labels, such as secondary structure. A very repetitive protein can look the same",
}


class SequenceCleaner:
    """Cleans one sequence at a time, and remembers which records the user should hear about.

    `sample` is the first few sequences of the input, which show whether it is an alignment.
    """

    def __init__(self, seq_len: SeqLen, sample: Sequence[str] = ()) -> None:
        self._seq_len, self._longest = seq_len, most_residues(seq_len)
        self.counts: Counter[str] = Counter(gaps=0, other_residues=0, dna_like=0)
        self._n_doubted: Counter[str] = Counter()
        self._doubted: dict[str, list[str]] = defaultdict(list)
        texts = ["".join(text.split()) for text in sample if text.strip()]
        self._is_mostly_upper = 2 * sum(map(str.isupper, texts)) >= max(len(texts), 1)
        self._aligned_widths = _aligned_widths(texts)

    def clean(self, text: str, name: str = "the sequence", is_nucleic: bool = False) -> str:
        """Return upper-case residues, without white space, alignment gaps or a final stop."""
        letters = text.encode("ascii", "replace").translate(None, b"\t\r\n")
        doubts: list[str] = []
        if letters.isalpha() and letters.isupper():
            residues = letters.decode()  # nearly always, so it is worth a shorter path
            n_gaps = 0
        else:
            residues, doubts, n_gaps = self._from_any_writing(text)
        if len(residues) > self._longest:
            raise ProteinBertError(str(length_problem(len(residues), self._seq_len)))
        doubts += _doubts_of_letters(residues)
        if is_nucleic and "dna_like" not in doubts:
            doubts.append("dna_like")
        if not doubts:
            return residues
        self.counts["gaps"] += n_gaps
        self.counts["other_residues"] += len(_OUTSIDE_VOCABULARY.findall(residues))
        self.counts["dna_like"] += "dna_like" in doubts
        for doubt in doubts:
            self._n_doubted[doubt] += 1
            if self._n_doubted[doubt] <= 10:
                self._doubted[doubt].append(name)
        return residues

    def report(self, source: str = "") -> None:
        for doubt, n_records in self._n_doubted.items():
            records = "1 record" if n_records == 1 else f"{n_records} records"
            named = first_few(self._doubted[doubt], n_records)
            warn(f"{source and f'{source}: '}{_DOUBTS[doubt]} ({records}: {named})")

    def _from_any_writing(self, text: str) -> tuple[str, list[str], int]:
        """Return the residues, the doubts, and the number of gaps, which are always doubted."""
        written = "".join(text.split())
        is_aligned = any(map(operator.eq, _widths(written), self._aligned_widths))
        residues = self._residues(text, written, is_aligned)
        n_gaps = written.count("-") + (written.count(".") if is_aligned else 0)
        return residues.upper(), self._doubts_of_writing(text, residues, is_aligned), n_gaps

    def _residues(self, text: str, written: str, is_aligned: bool) -> str:
        for problem, pattern in _REFUSED.items():
            if pattern.fullmatch(text.strip()):
                raise ProteinBertError(problem)
        reads_as_prose = re.match(r"\s*[A-Z][a-z]{1,14} ", text) or _RARE.search(text)
        if _has_odd_spaces(text) and reads_as_prose and written.isalpha():
            raise ProteinBertError(f"words, not a sequence: {' '.join(text.split())[:40]!r}")
        if not is_aligned and (group := _END_GROUP.search(written)):
            raise ProteinBertError(f"an end group, {group[0]!r}: give the residues alone")
        ungapped = written.replace("-", "")
        ungapped = ungapped.replace(".", "") if is_aligned else ungapped.removesuffix(".")
        residues = ungapped.removesuffix("*")
        if not residues:
            raise ProteinBertError("no residues")
        if stray := _NOT_A_LETTER.search(residues):
            stops = {"*": "a stop (*)", ".": "a stop (.), since the input is not an alignment,"}
            what = stops.get(stray[0], f"{stray[0]!r}, which is no amino acid,")
            raise ProteinBertError(f"{what} at position {stray.start() + 1}")
        return residues

    def _doubts_of_writing(self, text: str, residues: str, is_aligned: bool) -> list[str]:
        found = {
            "gaps": is_aligned and ("-" in text or "." in text),
            "dashes": not is_aligned and "-" in text,
            "spaces": _has_odd_spaces(text),
            "mixed_case": not (is_aligned or residues.isupper() or residues.islower()),
            "lower_word": self._is_mostly_upper and residues.islower() and len(residues) <= 15,
        }
        return [doubt for doubt, holds in found.items() if holds]


def clean_all(seqs: Iterable[str], seq_len: SeqLen) -> list[str]:
    """Clean sequences that come from Python rather than from a file."""
    texts, cleaned = as_sequence_list(seqs), []
    cleaner = SequenceCleaner(seq_len, texts[:ALIGNMENT_SAMPLE])
    for index, text in enumerate(texts):
        try:
            cleaned.append(cleaner.clean(text, f"sequence {index}"))
        except ProteinBertError as error:
            raise ProteinBertError(f"sequence {index}: {error}") from None
    cleaner.report()
    return cleaned


def _widths(written: str) -> tuple[int, int]:
    """Count a record's columns: all of them, and those that an A3M file has in common."""
    return len(written), len(written.translate(_WITHOUT_INSERTIONS))


def _aligned_widths(texts: list[str]) -> tuple[int | None, ...]:
    """Return the widths that all records share, if they also differ in gaps or insertions."""
    patterns = {text.translate(_AS_PATTERN) for text in texts if not text.isdecimal()}
    if len(patterns) < 2:
        return ()
    whole, matched = map(set, zip(*map(_widths, patterns), strict=True))
    has_dashes = any("-" in pattern for pattern in patterns)
    # Variants of one protein are equally long too, and some programs write their stops as dots.
    has_gaps = has_dashes or any(".." in pattern for pattern in patterns)
    return (
        whole.pop() if len(whole) == 1 and has_gaps else None,
        min(matched) if len(matched) == 1 and (has_dashes or min(matched) >= 30) else None,
    )


def _has_odd_spaces(text: str) -> bool:
    """Blocks of ten and single letters are usual ways to space a sequence out."""
    for line in text.splitlines():
        *blocks, last = map(len, line.removesuffix("*").split() or [""])
        if blocks and not (set(blocks) in ({1}, {10}) and last <= blocks[0]):
            return True
    return False


def _doubts_of_letters(residues: str) -> list[str]:
    """Find letters that no protein has in such numbers. Every record passes here, so be quick."""
    doubts = []
    letters, n = residues.encode(), len(residues)
    if rare := letters.translate(None, b"ACDEFGHIKLMNPQRSTVWY"):
        n_unknown = rare.count(b"X") + rare.count(b"U")
        if n_unknown < len(rare):
            doubts.append("other_residues")
        if 2 * n_unknown >= n:
            doubts.append("unknown_residues")
    if n < 200 and n % 3 == 0 and _UPPER_CASE_CODES.fullmatch(residues):
        doubts.append("codes")
    n_bases = n - len(letters.translate(None, b"ACGTUN"))
    if (n >= 30 and n_bases >= 0.95 * n) or (n_bases == n >= 10 and len(set(letters)) >= 3):
        doubts.append("dna_like")
    # One label per residue fills the second half of a record, or all of it.
    elif n >= 24 and len(set((half := letters[n // 2 :])[:20])) <= 9 and len(set(half)) <= 9:
        if sum(map(operator.eq, half, half[1:])) >= 0.55 * len(half):
            doubts.append("labels")
    return doubts
