"""Runs Google's own BERT code and tokenizer on a checkpoint, and records every layer."""

import importlib
import os
import sys
import types
import warnings
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ProteinBertError, first_few
from ..files.paths import PathLike
from ..parity.activations import Values
from ..parity.model_trace import ModelTrace
from ..tracing.recorder import Recorder
from . import names, source
from .demo import padded_inputs

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # read when TensorFlow is imported

import tensorflow as tf


def record_google(model: PathLike, text: str, second_text: str | None = None) -> ModelTrace:
    folder = Path(model).expanduser()
    config = source.read_json(folder / "bert_config.json")
    source.check_sizes(config, folder / "bert_config.json")
    indexes = sorted(folder.glob("*.ckpt*.index"))
    if len(indexes) != 1 or not (folder / "vocab.txt").is_file():
        raise ProteinBertError(f"{folder} must hold vocab.txt and exactly one .ckpt checkpoint")
    modeling, tokenization = _import_google()
    inputs = _tokenize(tokenization, folder, config, text, second_text)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        return _run(modeling, config, str(indexes[0].with_suffix("")), inputs)
    except ProteinBertError:
        raise
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise ProteinBertError(f"Google's code cannot load {folder}: {error}") from error


def _import_google() -> tuple[Any, Any]:
    """Its only need from TensorFlow 1 is contrib's layer_norm, which lives on in tf-slim."""
    import tf_slim

    contrib = types.ModuleType("tensorflow.contrib")
    vars(contrib)["layers"] = tf_slim
    sys.modules[contrib.__name__] = contrib
    try:
        modeling = importlib.import_module("bert.modeling")
    finally:
        del sys.modules[contrib.__name__]
    tokenization = importlib.import_module("bert.tokenization")
    tokenization.FLAGS.mark_as_parsed()  # the tokenizer reads a flag
    return modeling, tokenization


def _tokenize(
    tokenization: Any, folder: Path, config: dict[str, Any], text: str, second_text: str | None
) -> dict[str, Values]:
    # Google's own folders do not say which they are, but an uncased vocabulary has no capitals.
    words = [
        token for token in source.read_vocabulary(folder) if token.isascii() and token.isalpha()
    ]
    is_uncased = config.get("do_lower_case", all(word.islower() for word in words))
    tokenizer = tokenization.FullTokenizer(str(folder / "vocab.txt"), is_uncased)
    first = ["[CLS]", *tokenizer.tokenize(text), "[SEP]"]
    second = [*tokenizer.tokenize(second_text), "[SEP]"] if second_text else []
    try:
        ids = tokenizer.convert_tokens_to_ids(first + second)
    except KeyError as error:
        raise ProteinBertError(f"{folder / 'vocab.txt'} lacks the token {error}") from error
    segments = [0] * len(first) + [1] * len(second)
    return padded_inputs(
        ids, segments, config["max_position_embeddings"], config["type_vocab_size"]
    )


def _run(
    modeling: Any, config: dict[str, Any], checkpoint: str, inputs: dict[str, Values]
) -> ModelTrace:
    stored = dict(tf.train.list_variables(checkpoint))
    has_pooler = f"{names.POOLER}/kernel" in stored
    layers = list(names.layers(config, has_pooler))
    wanted = [variable.google_name for layer in layers for variable in layer.variables]
    if absent := [name for name in wanted if name not in stored]:
        raise ProteinBertError(f"the checkpoint lacks {first_few(absent)}")

    with tf.Graph().as_default(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*tf.layers.dense.*")  # it is deprecated
        ids, mask, segments = (tf.constant(array, tf.int32) for array in inputs.values())
        bert = modeling.BertModel(modeling.BertConfig.from_dict(config), False, ids, mask, segments)
        variables = {variable.op.name: variable for variable in tf.compat.v1.trainable_variables()}
        looked_up = {
            "word_embeddings": ids,
            "token_type_embeddings": segments,
            "position_embeddings": tf.range(ids.shape[1])[None],
        }
        fetches = []
        for layer in layers:
            own = {v.role: variables[v.google_name] for v in layer.variables}
            fetches.append((*_input_and_output(layer, own, looked_up), own))
        outputs = {"sequence_output": bert.get_sequence_output()}
        if has_pooler:
            outputs["pooled_output"] = bert.get_pooled_output()
        epsilon = tf.compat.v1.get_default_graph().get_tensor_by_name(
            "bert/embeddings/LayerNorm/batchnorm/add/y:0"
        )
        saver = tf.compat.v1.train.Saver({name: variables[name] for name in wanted})
        with tf.compat.v1.Session() as session:
            saver.restore(session, checkpoint)
            values, results, epsilon = session.run([fetches, outputs, epsilon])

    # The recorder finds each activation from the values that go into the next layer.
    recorder = Recorder("TensorFlow", inputs)
    for layer, (x, y, weights) in zip(layers, values, strict=True):
        leading = x.shape if layer.kind == "embedding" else y.shape[: min(y.ndim - 1, 2)]
        if layer.kind != "embedding":
            x = x.reshape(*leading, -1)  # Google's code keeps attention's heads apart
        settings = {}
        if layer.kind == "layer_norm":
            settings = {"epsilon": float(np.format_float_scientific(epsilon)), "normalized_axes": 1}
        recorder.record(layer.scope, layer.kind, [x], [y.reshape(*leading, -1)], settings, weights)
    return recorder.finish(results)


def _input_and_output(
    layer: names.Layer, own: dict[str, Any], looked_up: dict[str, Any]
) -> tuple[Any, Any]:
    """Find a layer's tensors in the graph, by following its variables."""
    if layer.kind == "embedding":
        lookup = _first_user(
            own["embeddings"].op, ("ResourceGather", "GatherV2", "MatMul", "Slice")
        )
        return looked_up[layer.scope.rpartition("/")[2]], lookup.outputs[0]
    if layer.kind == "dense":
        product = _first_user(own["kernel"].op, ("Einsum", "MatMul"))
        return product.inputs[0], _first_user(own["bias"].op, ("AddV2", "BiasAdd")).outputs[0]
    graph = own["gamma"].graph
    mean = graph.get_operation_by_name(f"{layer.scope}/moments/mean")
    return mean.inputs[0], _first_user(own["beta"].op, ("AddV2",)).outputs[0]


def _first_user(start: Any, kinds: tuple[str, ...]) -> Any:
    waiting = deque([start])
    while (operation := waiting.popleft()).type not in kinds:
        waiting.extend(user for output in operation.outputs for user in output.consumers())
    return operation
