"""The network as an ONNX graph of plain operators, with a free batch size and length.

A trace of model.py would fix both, and is full of shape arithmetic that compilers refuse. So the
graph is spelt out here, and every export is checked against model.py.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..files.formats import ONNX
from ..spec.architecture import AMINO_ACIDS, LAYER_NORM_EPSILON, Layer, select_layers
from .arrays import Weights
from .safetensors_file import as_metadata

OPSET = 13  # old enough for any compiler, and it has all that is needed
_IR_VERSION = 7  # the one that goes with it


class _Graph:
    """Collects nodes. An operand is the name of an earlier result, or an array."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
        self.nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
        return output

    def leading_to(self, outputs: list[str]) -> tuple[list[onnx.NodeProto], list[TensorProto]]:
        """Keep only the nodes and constants that those outputs need."""
        needed = set(outputs)
        for node in reversed(self.nodes):
            if node.output[0] in needed:
                needed.update(node.input)
        nodes = [node for node in self.nodes if node.output[0] in needed]
        return nodes, [constant for constant in self.constants if constant.name in needed]

    def _constant(self, values: Any) -> str:
        array, name = np.asarray(values), f"constant_{len(self.constants)}"
        dtype = np.float32 if array.dtype.kind == "f" else np.int64
        self.constants.append(numpy_helper.from_array(array.astype(dtype), name))
        return name


class _Network:
    """Adds the layers to a graph. `found` has each one's result, under its Keras name."""

    def __init__(self, graph: _Graph, weights: Weights) -> None:
        self._add, self._arrays, self._config = graph.add, weights.named(), weights.config
        add = graph.add
        # With no annotations, the first dense layer gives its bias to every protein.
        one_column = add("Shape", add("Gather", "tokens", [0], axis=1))
        bias = self._arrays["dense-global-input/bias"]
        glob = add("Expand", self._gelu(bias[None]), one_column)
        seq = add("Gather", self._arrays["embedding-seq-input/embeddings"], "tokens")
        self.found = {"dense-global-input": glob}
        for number in range(1, self._config.n_blocks + 1):
            seq, glob = self._block(seq, glob, f"block{number}")
        self.found["output-seq"] = add("Softmax", self.linear(seq, "output-seq"), axis=-1)
        self.found["output-annotations"] = add("Sigmoid", self.linear(glob, "output-annotations"))

    def linear(self, x: str, name: str) -> str:
        product = self._add("MatMul", x, self._arrays[f"{name}/kernel"])
        return self._add("Add", product, self._arrays[f"{name}/bias"])

    def _block(self, seq: str, glob: str, block: str) -> tuple[str, str]:
        add = self._add
        from_global = add("Unsqueeze", self._dense(glob, f"global-to-seq-dense-{block}"), [1])
        channels_first = add("Transpose", seq, perm=[0, 2, 1])
        narrow = self._conv(channels_first, f"narrow-conv-{block}", 1)
        wide = self._conv(channels_first, f"wide-conv-{block}", self._config.dilation)
        both = add("Transpose", add("Add", narrow, wide), perm=[0, 2, 1])
        seq = self._norm(add("Add", seq, from_global), both, f"seq-merge1-norm-{block}")
        seq = self._norm(seq, self._dense(seq, f"seq-dense-{block}"), f"seq-merge2-norm-{block}")
        attended = self._attention(glob, seq, f"global-attention-{block}")
        merged = add("Add", glob, self._dense(glob, f"global-dense1-{block}"))
        glob = self._norm(merged, attended, f"global-merge1-norm-{block}")
        dense = self._dense(glob, f"global-dense2-{block}")
        return seq, self._norm(glob, dense, f"global-merge2-norm-{block}")

    def _gelu(self, x: Any) -> str:
        add = self._add
        erf = add("Erf", add("Div", x, math.sqrt(2)))
        return add("Mul", add("Mul", x, add("Add", erf, 1.0)), 0.5)

    def _dense(self, x: str, name: str) -> str:
        return self._gelu(self.linear(x, name))

    def _conv(self, x: str, name: str, dilation: int) -> str:
        kernel, bias = self._arrays[f"{name}/kernel"], self._arrays[f"{name}/bias"]
        span = (len(kernel) - 1) * dilation
        geometry: Any = {"kernel_shape": [len(kernel)], "dilations": [dilation], "strides": [1]}
        pads = [span // 2, span - span // 2]
        return self._gelu(self._add("Conv", x, kernel.T, bias, pads=pads, **geometry))

    def _norm(self, first: str, second: str, name: str) -> str:
        """Normalise the sum of the two."""
        add = self._add
        x = add("Add", first, second)
        centred = add("Sub", x, add("ReduceMean", x, axes=[-1]))
        variance = add("ReduceMean", add("Pow", centred, 2.0), axes=[-1])
        normal = add("Div", centred, add("Sqrt", add("Add", variance, LAYER_NORM_EPSILON)))
        scaled = add("Mul", normal, self._arrays[f"{name}/gamma"])
        self.found[name] = add("Add", scaled, self._arrays[f"{name}/beta"])
        return self.found[name]

    def _attention(self, glob: str, seq: str, name: str) -> str:
        add, n_heads = self._add, self._config.n_heads

        def per_head(x: str, variable: str) -> str:
            """(B, L, width) to (B, H, L, width). In a shape, 0 keeps that axis."""
            product = add("MatMul", x, np.hstack(list(self._arrays[f"{name}/{variable}"])))
            return add("Transpose", add("Reshape", product, [0, 0, n_heads, -1]), perm=[0, 2, 1, 3])

        query = add("Tanh", per_head(add("Unsqueeze", glob, [1]), "Wq"))
        keys = add("Transpose", add("Tanh", per_head(seq, "Wk")), perm=[0, 1, 3, 2])
        scores = add("Div", add("MatMul", query, keys), math.sqrt(self._config.d_key))
        weights, values = add("Softmax", scores, axis=-1), self._gelu(per_head(seq, "Wv"))
        # One running fp32 sum drifts over a titin's positions. A second pass measures the drift.
        rough = add("MatMul", weights, values)
        drift = add("MatMul", weights, add("Sub", values, rough))
        return add("Reshape", add("Add", rough, drift), [0, -1])


def build_onnx(weights: Weights) -> onnx.ModelProto:
    """Its first output is the head's predictions or, with no head, the default embedding."""
    graph, head = _Graph(), weights.head
    network, outputs = _Network(graph, weights), []

    def give(name: str, operator: str, x: str, like: Layer, width: int, **attributes: Any) -> None:
        graph.add(operator, x, output=name, **attributes)
        shape: Any = ["batch", "seq_len", width] if like.per_residue else ["batch", width]
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    if head:
        read = head.layers(weights.config)
        features = graph.add("Concat", *(network.found[layer.name] for layer in read), axis=-1)
        operator = {"numeric": "Identity", "categorical": "Softmax"}.get(head.task.kind, "Sigmoid")
        give("predictions", operator, network.linear(features, "head"), read[0], len(head.bias))
    else:
        weights.check_whole("an ONNX file with no head")
        for name, per_residue in ("embedding", False), ("per_residue", True):
            (last,) = select_layers(weights.config, "last", per_residue)
            give(name, "Identity", network.found[last.name], last, last.width)

    tokens = helper.make_tensor_value_info("tokens", TensorProto.INT64, ["batch", "seq_len"])
    nodes, constants = graph.leading_to([output.name for output in outputs])
    model = helper.make_model(
        helper.make_graph(nodes, "ProteinBERT", [tokens], outputs, constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="proteinbert-pytorch",
    )
    about = as_metadata(ONNX, weights)
    about.pop("table", None)  # only this bundle's own readers use it
    about |= {"seq_len": str(weights.first_seq_len), "alphabet": AMINO_ACIDS, "precision": "fp32"}
    helper.set_model_props(model, about)
    return model
