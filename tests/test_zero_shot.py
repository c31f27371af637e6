"""Scoring variants with no labels, on a made-up family whose conserved positions are known."""

import math

import numpy as np
import pandas as pd
import pytest
import torch

import proteinbert_pytorch as pb
from helpers import SMALL, protein, write_fasta
from proteinbert_pytorch.pretrain import pretrain
from proteinbert_pytorch.weights.pt_file import write_checkpoint
from proteinbert_pytorch.weights.seeded import initial_weights

WILD_TYPE = protein(14, 3)
CONSERVED = [1, 2, 5, 8, 9, 12]


def test_the_score_is_the_derived_formula_and_adds_up(small_model):
    tokens = torch.from_numpy(pb.tokenize_seqs(["MKV"], 512)).long()
    logs = small_model(tokens)[0][0].detach().log()
    copying = math.log((1 - 0.05 + 0.05 / 26) / (0.05 / 26))
    first, second = (float(logs[at, 0] - logs[at, tokens[0, at]]) + copying for at in (1, 2))
    rows = pb.scan_mutations(small_model, "MKV", ["M1A", "M1A:K2A", "WT", "K2K"], zero_shot=True)
    assert [row["effect"] for row in rows] == pytest.approx([first, first + second, 0, 0], abs=1e-4)


def test_conserved_positions_score_lowest(cli, tmp_path):
    def member(seed):
        return "".join(
            WILD_TYPE[at] if at in CONSERVED else x for at, x in enumerate(protein(14, seed))
        )

    family = write_fasta(tmp_path / "family.fasta", {n: member(100 + n) for n in range(3000)})
    write_checkpoint(initial_weights(SMALL, 0), tmp_path / "start.pt")
    short = {"seq_len": 16, "batch_size": 64, "lr": 1e-2, "max_epochs": 1, "steps_per_epoch": 500}
    model = pretrain(family, weights=tmp_path / "start.pt", output=tmp_path / "run", **short)[
        "model"
    ]
    fasta = write_fasta(tmp_path / "wt.fasta", {"wt": WILD_TYPE})
    command = "scan", fasta, "--weights", model, "--seq-len", 16, "--output", tmp_path / "s.csv"
    cli(*command).refused("--zero-shot")
    cli(*command, "--zero-shot", "--plot", tmp_path / "s.png").ok()
    effects = pd.read_csv(tmp_path / "s.csv")["effect"].to_numpy().reshape(14, 19).mean(axis=1)
    free = np.delete(effects, CONSERVED)
    # Every residue is as likely as any other at a free position, so its true log odds are 0.
    assert effects[CONSERVED].max() < free.min() - 1 and abs(free.mean()) < 1
