"""Holds out whole positions, families of similar sequences, or a column's groups.

Each record belongs to a set of groups. It is held out if all of them are, and trained on if none
is. Only a variant with several substitutions can fall in between.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..errors import ProteinBertError, first_few
from .encodings import consensus, kmer_counts
from .labels import Dataset

Groups = list[frozenset[Hashable]]
Indices = NDArray[np.intp]

_WORD = 5  # residues
_SHARED_WORDS = 0.1  # of the shorter sequence's, which about 65% identity gives
_PAIRS_AT_ONCE = 10_000_000


def groups_of(data: Dataset, split_by: str, wild_type: str | None) -> Groups:
    if split_by == "position":
        return _positions(data, wild_type)
    if split_by == "similarity":
        return [frozenset([family]) for family in _families(data.seqs)]
    if missing := [name for name, group in zip(data.ids, data.groups, strict=True) if not group]:
        raise ProteinBertError(f"--split-by {split_by} has no value for {first_few(missing)}")
    return [frozenset([group]) for group in data.groups]


def hold_out_groups(groups: Groups, share: float, split_by: str) -> tuple[Indices, Indices]:
    """Add random groups until that share of the records is held out, passing over huge ones."""
    names, members = _membership(groups, 2, split_by)
    held = np.zeros(len(names), bool)
    n_groups, n_held = np.diff(members.indptr), np.zeros(len(groups), int)
    by_group = members.tocsc()
    sizes = np.diff(by_group.indptr)
    n_records = 0
    for group in np.argsort(sizes > len(groups) / 3, kind="stable")[:-1]:
        rows = by_group.indices[by_group.indptr[group] : by_group.indptr[group + 1]]
        if n_records >= share * len(groups) or (n_records and len(rows) > len(groups) / 3):
            break
        held[group] = True
        n_held[rows] += 1
        n_records += int(np.sum(n_held[rows] == n_groups[rows]))
    return _divide(members, held, split_by)


def group_folds(groups: Groups, n_folds: int, split_by: str) -> list[tuple[Indices, Indices]]:
    """Give each group, largest first, to the fold that has the fewest records so far."""
    names, members = _membership(groups, n_folds, split_by)
    sizes, totals = np.diff(members.tocsc().indptr), np.zeros(n_folds)
    fold_of = np.zeros(len(names), int)
    for group in np.argsort(-sizes, kind="stable"):
        fold_of[group] = totals.argmin()
        totals[fold_of[group]] += sizes[group]
    return [_divide(members, fold_of == fold, split_by) for fold in range(n_folds)]


def _membership(groups: Groups, fewest: int, split_by: str) -> tuple[list[Hashable], Any]:
    """Return the groups in a fixed random order, and a matrix of records by groups."""
    found = sorted(frozenset().union(*groups), key=str)
    if len(found) < fewest:
        raise ProteinBertError(
            f"--split-by {split_by} finds {len(found)} groups, and this needs {fewest} or more"
        )
    names = [found[i] for i in np.random.RandomState(0).permutation(len(found))]
    column = {name: index for index, name in enumerate(names)}
    columns = [column[name] for row in groups for name in row]
    starts = np.cumsum([0, *map(len, groups)])
    return names, sparse.csr_array(
        (np.ones(len(columns)), columns, starts), (len(groups), len(names))
    )


def _divide(members: Any, held: NDArray[np.bool_], split_by: str) -> tuple[Indices, Indices]:
    n_held, n_groups = members @ held, np.diff(members.indptr)
    train, test = np.flatnonzero(n_held == 0), np.flatnonzero((n_held == n_groups) & (n_held > 0))
    if not (len(train) and len(test)):
        raise ProteinBertError(
            f"--split-by {split_by} leaves one side of a split with no records. Try fewer --folds, "
            "or another --split-by"
        )
    return train, test


def _positions(data: Dataset, wild_type: str | None) -> Groups:
    reference = wild_type or consensus(data.seqs)
    if not reference or any(len(seq) != len(reference) for seq in data.seqs):
        raise ProteinBertError(
            "--split-by position needs variants of one protein, all of one length"
        )
    return [
        frozenset(
            at
            for at, (ours, theirs) in enumerate(zip(seq, reference, strict=True))
            if ours != theirs
        )
        for seq in data.seqs
    ]


def _families(seqs: Sequence[str]) -> list[int]:
    """Link sequences that share many short words, and return each one's connected family."""
    if consensus(seqs):
        raise ProteinBertError(
            "these are variants of one protein, so they are all similar: use --split-by position"
        )
    distinct = {seq: index for index, seq in enumerate(dict.fromkeys(seqs))}
    words = kmer_counts(list(distinct), [_WORD]).sign()
    n_words, by_word = np.diff(words.indptr), words.T.tocsr()
    family = np.arange(len(distinct))
    step = max(_PAIRS_AT_ONCE // len(distinct), 1)
    for start in range(0, len(distinct), step):
        shared = (words[start : start + step] @ by_word).tocoo()
        first, second = shared.row + start, shared.col
        linked = shared.data >= _SHARED_WORDS * np.minimum(n_words[first], n_words[second])
        links = np.ones(linked.sum()), (family[first[linked]], family[second[linked]])
        graph = sparse.coo_matrix(links, (len(family), len(family)))
        family = connected_components(graph, directed=False)[1][family]
    return [int(family[distinct[seq]]) for seq in seqs]
