"""multimolecule's port as a contender, in its own environment, through its own converter.

It masks padding, so it equals the original only on proteins of one length, at `fit`.
"""

import contextlib
import sys
from pathlib import Path
from typing import Any

import torch
from multimolecule import ProteinBertModel, ProteinTokenizer
from multimolecule.models.proteinbert.convert_checkpoint import ConvertConfig, convert_checkpoint

from serving import serve

config = ConvertConfig()
config.checkpoint_path = sys.argv[1]
config.output_path = folder = str(Path(sys.argv[1]).with_name("multimolecule"))
with contextlib.redirect_stdout(sys.stderr):
    convert_checkpoint(config)
model = ProteinBertModel.from_pretrained(folder).eval()
tokenizer = ProteinTokenizer.from_pretrained(folder)


@torch.no_grad()
def embed(seqs: list[str], seq_len: str, batch_size: int) -> Any:
    batches = (seqs[start : start + batch_size] for start in range(0, len(seqs), batch_size))
    outputs = [model(**tokenizer(batch, return_tensors="pt")).pooler_output for batch in batches]
    return torch.cat(outputs).numpy()


if __name__ == "__main__":
    serve(embed)
