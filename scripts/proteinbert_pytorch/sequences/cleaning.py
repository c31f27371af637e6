"""From a sequence as people type it to the residues that the model reads."""

import re
from collections import Counter
from collections.abc import Iterable

from ..errors import ProteinBertError, warn
from ..spec.tokens import SeqLen, as_sequence_list, length_problem

_NOT_A_LETTER = re.compile("[^A-Za-z]")
_OUTSIDE_VOCABULARY = re.compile("[BZJO]")
_NUCLEOTIDES = re.compile("[ACGTUN]{30,}")  # shorter runs are plausible peptides

_NOTICES = {
    "gaps": "alignment gaps (- or .) are removed: %d in all",
    "other_residues": "B, Z, J and O are read as <OTHER>, as in the original: %d in all",
    "dna_like": "sequences that look like DNA or RNA are read as proteins: %d in all",
}


class SequenceCleaner:
    """Cleans one sequence at a time, and counts what the user should hear about."""

    def __init__(self, seq_len: SeqLen) -> None:
        self._seq_len = seq_len
        self.counts: Counter[str] = Counter()

    def clean(self, text: str) -> str:
        """Upper-case residues, without white space, gaps or a final stop."""
        written = "".join(text.split())
        ungapped = written.replace("-", "").replace(".", "")
        residues = ungapped.removesuffix("*")
        if not residues:
            raise ProteinBertError("no residues")
        if stray := _NOT_A_LETTER.search(residues):
            what = "a stop (*)" if stray[0] == "*" else f"{stray[0]!r}, which is no amino acid,"
            raise ProteinBertError(f"{what} at position {stray.start() + 1}")
        if problem := length_problem(len(residues), self._seq_len):
            raise ProteinBertError(problem)
        residues = residues.upper()
        self.counts["gaps"] += len(written) - len(ungapped)
        self.counts["other_residues"] += len(_OUTSIDE_VOCABULARY.findall(residues))
        self.counts["dna_like"] += bool(_NUCLEOTIDES.fullmatch(residues))
        return residues

    def report(self) -> None:
        for name, count in self.counts.items():
            if count:
                warn(_NOTICES[name] % count)


def clean_all(seqs: Iterable[str], seq_len: SeqLen) -> list[str]:
    """For sequences that come from Python rather than from a file."""
    cleaner, cleaned = SequenceCleaner(seq_len), []
    for index, text in enumerate(as_sequence_list(seqs)):
        try:
            cleaned.append(cleaner.clean(text))
        except ProteinBertError as error:
            raise ProteinBertError(f"sequence {index}: {error}") from None
    cleaner.report()
    return cleaned
