"""Small tasks whose labels follow from the sequence. Both environments import this."""

import random

from helpers import TEST_ALL
from proteinbert_pytorch.datasets.examples import read_examples
from proteinbert_pytorch.datasets.labels import infer_task
from proteinbert_pytorch.datasets.splits import make_splits
from proteinbert_pytorch.training.recipe import Recipe

LABELLERS = {
    ("binary", False): lambda seq: "yes" if seq.count("K") > seq.count("D") else "no",
    ("categorical", False): lambda seq: f"rich in {max('AKD', key=seq.count)}",
    ("numeric", False): lambda seq: seq.count("K") / len(seq),
    ("multilabel", False): lambda seq: ";".join(a for a in "AKD" if seq.count(a) > len(seq) / 4),
    ("binary", True): lambda seq: "".join(str(int(residue == "K")) for residue in seq),
    ("categorical", True): lambda seq: seq.translate(str.maketrans("AKDG", "HEEC")),
    ("numeric", True): lambda seq: " ".join(str("DAKG".index(residue) / 2) for residue in seq),
}
OFFICIAL_TASKS = [
    task for task in LABELLERS if task not in {("multilabel", False), ("numeric", True)}
]
SLOW_TEST_TASKS = OFFICIAL_TASKS if TEST_ALL else [("numeric", False), ("categorical", True)]
# Every stage has at least 30 steps, a short last batch, and folded padding.
LOCKSTEP = Recipe(max_epochs=2, seq_len=128, batch_size=4, dropout=0, shuffle=False)


def labelled(kind, per_residue, n_records, seed, longest=30):
    draw = random.Random(seed)
    seqs = [
        "".join(draw.choices("AKDG", [draw.random() for _ in "AKDG"], k=draw.randint(8, longest)))
        for _ in range(n_records)
    ]
    return seqs, [LABELLERS[kind, per_residue](seq) for seq in seqs]


def splits(kind, per_residue):
    """Some training and test records are too long for the first two stages."""
    sizes = [(78, 1, 150), (14, 2, 30), (24, 3, 200)]
    sets = [read_examples(labelled(kind, per_residue, *size)) for size in sizes]
    return make_splits(infer_task(kind, per_residue, sets), *sets)


def write_table(path, seqs, labels):
    path.write_text("seq,label\n" + "".join(map("{},{}\n".format, seqs, labels)))
    return path
