"""The Python API for running a model. references/python-api.md lists every public name."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeVar, overload

import numpy as np
import torch
from torch import nn

from .convert_weights import build_model, load_model, read_weights
from .datasets.examples import Source, read_for_scoring
from .embedding.embedder import Embedder, for_inference
from .embedding.predictor import Predictor
from .embedding.scan import make_scanner
from .embedding.writers import Embedding
from .errors import ProteinBertError
from .files.outputs import output_path
from .files.paths import PathLike
from .model import ProteinBERT, TunedProteinBERT
from .runtime.device import check_precision, computing_in, select_device
from .sequences.cleaning import clean_all
from .sequences.entries import ReadOptions, TableForm
from .sequences.in_memory import Sequences, as_label, proteins_in, sequences_in, variants_in
from .sequences.variants import check_whole_scan, every_single, parse_variants
from .spec.architecture import ADDED_TOKENS
from .spec.head import new_head
from .spec.tasks import Task
from .spec.tokens import SeqLen, check_seq_len, padded_length, tokenize_seqs
from .weights.custom_models import (
    fill,
    is_custom_model,
    read_custom_state,
    weights_of,
    write_model,
)
from .weights.pt_file import SUFFIXES, to_state_dict
from .weights.tensorflow_files import weights_path

__all__ = [
    *("add_head", "attention", "embed", "evaluate", "load", "predict", "save", "scan_mutations"),
    "tokenize_seqs",
]

Module = TypeVar("Module", bound=nn.Module)


@overload
def load(weights: PathLike | None = None, *, device: str = "auto") -> ProteinBERT: ...
@overload
def load(weights: PathLike | None = None, *, device: str = "auto", into: Module) -> Module: ...
def load(
    weights: PathLike | None = None, *, device: str = "auto", into: nn.Module | None = None
) -> nn.Module:
    """Load a pretrained or fine-tuned model.

    Args:
        weights: a .pt or .safetensors file, an official pickle, or "seeded" for untrained weights.
            The default is the installed weights.
        device: auto, npu, cuda or cpu, with :N for one of several cards.
        into: a model of your own class, which receives the file's tensors.

    Returns:
        The model, on that device and in evaluation mode.

    Example:
        >>> pb.load("seeded", device="cpu").config.n_blocks
        6
    """
    target = select_device(str(device))
    if into is None:
        return load_model(weights, target)
    if is_custom_model(weights):
        fill(into, *read_custom_state(weights_path(str(weights))))
    else:
        found = read_weights(weights)
        found.announce()
        fill(into, to_state_dict(found), found.origin, found.sha256)
    return into.to(target).eval()


def save(model: nn.Module, path: PathLike) -> None:
    """Save a model as it is now, with any head and any layers of your own.

    Args:
        model: a ProteinBERT, or a module that holds one.
        path: a .pt or .safetensors file. An earlier one is replaced only when this one is whole.

    Returns:
        Nothing. `load` opens the file.

    Example:
        >>> pb.save(tuned, "mine.pt")
        >>> pb.load("mine.pt").task.classes
        ('no', 'yes')
    """
    if not isinstance(model, nn.Module):
        raise TypeError("the model comes first: save(model, path)")
    write_model(model, output_path(path, [*SUFFIXES, ".safetensors"]))


def add_head(
    model: ProteinBERT,
    task: str,
    classes: Iterable[Any] = (),
    *,
    per_residue: bool = False,
    seq_len: int = 512,
    seed: int = 0,
) -> TunedProteinBERT:
    """Put the original's linear head, untrained, on a copy of a model, for your own training loop.

    Args:
        model: a loaded model. Any head that it has is left behind.
        task: binary, categorical, numeric or multilabel.
        classes: their names, in the order of the outputs. For binary, the negative comes first,
            and the default is 0 and 1.
        per_residue: whether to predict for each residue.
        seq_len: the padded length that you will train at. `predict` then uses it too.
        seed: of the head's first values.

    Returns:
        A model with `logits`. Once it is trained, `predict`, `save` and the commands take it.

    Example:
        >>> pb.add_head(model, "categorical", ["C", "E", "H"], per_residue=True).head.out_features
        3
    """
    names = tuple(str(as_label(name)) for name in classes)
    if task == "binary" and not names:
        names = "0", "1"
    weights = weights_of(model)
    head = new_head(weights.config, Task(task, per_residue, names), seq_len, seed)
    tuned = build_model(replace(weights, head=head)).to(next(model.parameters()).device)
    assert isinstance(tuned, TunedProteinBERT)
    return tuned


def embed(
    model: ProteinBERT,
    seqs: Sequences,
    *,
    layer: str = "last",
    per_residue: bool = False,
    mean_pool: bool = False,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
    batch_tokens: int | None = None,
    seq_column: str | None = None,
) -> Embedding | list[Embedding]:
    """Turn proteins into vectors.

    Args:
        model: from `load`.
        seqs: a list, array, Series or DataFrame. They are cleaned as a file's sequences are.
        layer: last (512 values, or 128 per residue), all (15,599 or 1,562), or a Keras layer name.
        per_residue: whether to give one row per residue.
        mean_pool: whether to give the mean of those rows.
        seq_len: the padded length, which changes the result: auto, fit or a number.
        precision: fp32, bf16 or fp16. Only fp32 equals the original.
        batch_tokens: how many positions are computed at once.
        seq_column: the DataFrame's column of sequences, if its name is not a usual one.

    Returns:
        A (sequences, width) array or, per residue, a list of (residues, width) arrays.

    Example:
        >>> pb.embed(model, ["MKVLAAGIVG", "ACDEFGHIK"]).shape
        (2, 512)
    """
    embedder = Embedder(
        model,
        layer=layer,
        per_residue=per_residue,
        mean_pool=mean_pool,
        seq_len=seq_len,
        precision=precision,
        batch_tokens=batch_tokens,
    )
    return embedder.collect(sequences_in(seqs, seq_column))


def predict(
    model: ProteinBERT,
    seqs: Sequences,
    *,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
    seq_column: str | None = None,
) -> Embedding | list[Embedding]:
    """Predict with a fine-tuned model.

    Args:
        model: a model with a head.
        seqs: a list, array, Series or DataFrame. If the model was trained with a wild type, they
            may be variants of it, such as A24G.
        seq_len: the padded length. Keep auto, which starts at the training length.
        precision: fp32, bf16 or fp16.
        seq_column: the DataFrame's column of sequences, if its name is not a usual one.

    Returns:
        A (sequences, outputs) array or, per residue, a list of (residues, outputs) arrays. There
        is one probability for each of `model.task.classes`. A binary task has only the positive
        class's, and a numeric task only its value.

    Example:
        >>> pb.predict(tuned, ["MKVLAAGIVG", "ACDEFGHIK"]).shape
        (2, 1)
    """
    predictor = Predictor(model, seq_len=seq_len, precision=precision)
    return predictor.collect(proteins_in(seqs, seq_column, _remembered(model)))


def evaluate(
    model: ProteinBERT,
    data: Source,
    labels: Any = None,
    *,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
    seq_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    skip_invalid: bool = False,
    split_column: str | None = None,
    threshold: float | None = None,
    train: Source | None = None,
) -> dict[str, Any]:
    """Score a fine-tuned model on labelled proteins.

    Args:
        model: a model with a head.
        data: a table's path, a DataFrame, a pair (sequences, labels), or the sequences alone.
        labels: the labels of those sequences, as a list, array, tensor or Series.
        seq_len: the padded length. Keep auto, which starts at the training length.
        precision: fp32, bf16 or fp16.
        seq_column: the column of sequences, if its name is not a usual one.
        label_column: the column of labels, likewise.
        encoding: a text file's, if it is not UTF-8.
        skip_invalid: whether to list invalid records and go on without them.
        split_column: the column that marks the test rows, which alone are scored, or "none".
        threshold: the probability from which a class is predicted. The default is 0.5.
        train: the training data, on which the baselines are then fitted.

    Returns:
        A dict with `metric`, `score`, its `interval`, other `metrics`, `baselines`, `by_length`,
        `confusion` and `skipped`.

    Example:
        >>> pb.evaluate(tuned, ["MKVLAAGIVG", "ACDEFGHIK"], ["yes", "no"])["metric"]
        'AUC'
    """
    predictor = Predictor(model, seq_len=seq_len, precision=precision)
    options = ReadOptions(
        seq_column,
        label=label_column,
        encoding=encoding,
        split=split_column,
        remembered=_remembered(model),
    )
    examples, trained_on = read_for_scoring(
        data if labels is None else (data, labels), train, options, predictor.seq_len, skip_invalid
    )
    is_named = split_column not in (None, "none")
    return predictor.evaluate(examples, skip_invalid, threshold, trained_on, is_named)


def attention(
    model: ProteinBERT,
    seqs: Sequences,
    *,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
    seq_column: str | None = None,
) -> list[Embedding]:
    """Show where each attention head looks.

    Args:
        model: from `load`.
        seqs: a list, array, Series or DataFrame.
        seq_len: the padded length, which changes the result: auto, fit or a number.
        precision: fp32, bf16 or fp16.
        seq_column: the DataFrame's column of sequences, if its name is not a usual one.

    Returns:
        One (blocks, heads, padded length) array per sequence. Position 0 is START, and residue i,
        counted from 1, is at position i. Each head's weights add up to 1.

    Example:
        >>> pb.attention(model, ["MKVLAAGIVG"])[0].shape
        (6, 4, 512)
    """
    device, rule = next(model.parameters()).device, check_seq_len(seq_len)
    check_precision(precision, device)
    found = []
    for seq in clean_all(sequences_in(seqs, seq_column), rule):
        tokens = torch.from_numpy(tokenize_seqs([seq], len(seq) + ADDED_TOKENS)).long().to(device)
        length = padded_length(len(seq), rule, model.first_seq_len)
        with torch.no_grad(), for_inference(model), computing_in(precision, device):
            heads = model.encode(tokens, seq_len=length, attention=True).attention
        assert heads is not None
        found.append(heads[0].float().cpu().numpy())
    return found


def scan_mutations(
    model: ProteinBERT,
    seq: str,
    variants: Iterable[str] | None = None,
    *,
    first_position: int | None = None,
    zero_shot: bool = False,
    class_name: Any = None,
    seq_len: SeqLen = "auto",
    precision: str = "fp32",
) -> list[dict[str, Any]]:
    """Predict the effect of substitutions in one protein.

    Args:
        model: a fine-tuned model that predicts per protein or, for `zero_shot`, a pretrained one.
        seq: the wild type, which is the protein without mutations.
        variants: a list, array, Series or DataFrame of texts such as A24G, A24G:L30P or
            p.Ala24Gly. The default is every single substitution.
        first_position: the number of the sequence's first residue. The default is 1 or, for the
            wild type that the model was trained on, its numbering.
        zero_shot: whether to score with no labels. Each row then has only its `effect`.
        class_name: whose probability the effect is on. The default is the wild type's likeliest.
        seq_len: the padded length. Keep auto, which starts at the training length.
        precision: fp32, bf16 or fp16.

    Returns:
        One dict per variant, in order, which `pandas.DataFrame` takes as rows. Each has `variant`,
        `prediction`, any probabilities, and `effect`: the mutant's value minus the wild type's.

    Example:
        >>> [row["variant"] for row in pb.scan_mutations(tuned, "MKVLA", ["p.Lys2Arg", "M1A,V3G"])]
        ['K2R', 'M1A:V3G']
    """
    if not isinstance(seq, str):
        raise ProteinBertError(f"seq must be one sequence, not a {type(seq).__name__}")
    watched = None if class_name is None else str(as_label(class_name))
    scanner = make_scanner(
        model, zero_shot=zero_shot, class_name=watched, seq_len=seq_len, precision=precision
    )
    (wild_type,) = clean_all([seq], check_seq_len(seq_len))
    first_position = _remembered(model).numbering(wild_type, first_position)
    if variants is None:
        check_whole_scan(len(wild_type))
        chosen = list(every_single(wild_type, first_position))
    else:
        chosen = parse_variants(variants_in(variants), wild_type, first_position)
    rows = scanner.rows("", wild_type, chosen, lambda n_done: None, first_position)
    return [
        {
            name: cell.item() if isinstance(cell, np.generic) else cell
            for name, cell in zip(scanner.header[1:], row[1:], strict=True)
        }
        for row in rows
    ]


def _remembered(model: ProteinBERT) -> TableForm:
    return TableForm.from_json(getattr(model, "table", None))
