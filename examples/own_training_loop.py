"""Train ProteinBERT under a head of your own, in your own loop. Then save it and load it again.

usage: python examples/own_training_loop.py [WEIGHTS|seeded]
"""

import csv
import sys
from pathlib import Path

import torch
from torch import nn

import proteinbert_pytorch as pb

weights = sys.argv[1] if len(sys.argv) > 1 else None
with Path(__file__).with_name("synthetic_labelled.csv").open() as file:
    rows = list(csv.DictReader(file))

torch.manual_seed(0)
model = pb.load(weights)
device = next(model.parameters()).device
layers = nn.Linear(model.config.d_global, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 1)
model.my_head = nn.Sequential(*layers).to(device)

seqs, classes = [row["sequence"] for row in rows], sorted({row["label"] for row in rows})
tokens = torch.from_numpy(pb.tokenize_seqs(seqs, max(map(len, seqs)) + 2)).long().to(device)
labels = torch.tensor([float(classes.index(row["label"])) for row in rows], device=device)


def logits(model: pb.ProteinBERT, tokens: torch.Tensor) -> torch.Tensor:
    # Padding changes the result, so use one seq_len for training and for prediction.
    return model.get_submodule("my_head")(model.embeddings(tokens, seq_len=64)).squeeze(1)


optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
model.train()
for epoch in range(1, 6):
    total = 0.0
    for batch in torch.randperm(len(rows)).to(device).split(10):
        loss = nn.functional.binary_cross_entropy_with_logits(
            logits(model, tokens[batch]), labels[batch]
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(batch)
    print(f"epoch {epoch}: loss {total / len(rows):.4f}")

pb.save(model, "my_model.pt")
verdict = pb.compare(logits(model.eval(), tokens), logits(pb.load("my_model.pt"), tokens))
print(f"the saved model gives the same answers: {verdict.passed}")
