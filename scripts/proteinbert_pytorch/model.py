"""ProteinBERT (Brandes et al., 2022). Modules are named after the original's Keras layers.

To use this file elsewhere, copy it with errors.py and spec/architecture.py. They need only torch.

Shapes: B proteins, L positions, S sequence width, G global width, H heads.
"""

import contextlib
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .errors import ProteinBertError
from .spec.architecture import (
    FIRST_AUTO_SEQ_LEN,
    LAYER_NORM_EPSILON,
    PAD,
    VOCAB_SIZE,
    Layer,
    ModelConfig,
    find_layer,
    first_doubling,
    select_layers,
    unusable_layers,
)

if TYPE_CHECKING:
    from .spec.head import Head

_POSITIONS_PER_SUM = 512
_POSITIONS_PER_NPU_CONV = 3072  # an Ascend 310P takes at most 4,096, with the overlap

# The kernels that are known to be exact. A device that has none computes the formula.
EXACT_GELU: dict[str, Callable[[Tensor], Tensor]] = {"cpu": F.gelu, "cuda": F.gelu}

_Switch = tuple[Any, str, Any]  # an object, its attribute, and a value
_switching = threading.Lock()
_n_inside: Counter[str] = Counter()
_switched: dict[str, list[_Switch]] = {}


def exact_gelu(x: Tensor) -> Tensor:
    """GELU by erf. On Ascend, F.gelu computes the tanh form whatever it is asked for."""
    # Not x.is_cuda, which transfer_to_npu makes true on an NPU.
    return EXACT_GELU.get(x.device.type, erf_gelu)(x)


def erf_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1.0 + torch.erf(x * math.sqrt(0.5)))


def is_untouched(module: nn.Module, *kinds: type) -> bool:
    """Tell whether a shortcut may stand in for it: no hook, subclass or patch has changed it."""
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
    return (
        type(module) in kinds
        and not any(callable(value) for value in vars(module).values())
        and not any(getattr(module, name) for name in hooks)
        and not any(getattr(nn.modules.module, f"_global{name}") for name in hooks)
    )


class Dense(nn.Linear):
    """Linear, then GELU."""

    def forward(self, input: Tensor) -> Tensor:
        return exact_gelu(super().forward(input))


class Conv(nn.Conv1d):
    """A zero-padded convolution over (B, L, S), then GELU."""

    def forward(self, input: Tensor) -> Tensor:
        span, step = (self.kernel_size[0] - 1) * self.dilation[0], _POSITIONS_PER_NPU_CONV
        if input.device.type != "npu" or input.shape[1] <= step:
            return self._convolve(input, span // 2, span - span // 2)
        padded = F.pad(input, (0, 0, span // 2, span - span // 2))
        pieces = (
            padded[:, start : start + step + span] for start in range(0, input.shape[1], step)
        )
        return torch.cat([self._convolve(piece, 0, 0) for piece in pieces], dim=1)

    def _convolve(self, seq: Tensor, left: int, right: int) -> Tensor:
        if right > left:  # an even kernel
            seq = F.pad(seq, (0, 0, 0, right - left))
        # Seen as a one-row image, (B, L, S) is already channels-last: no copy, and a faster kernel.
        image, kernel = seq.unsqueeze(1).permute(0, 3, 1, 2), self.weight.unsqueeze(2)
        output = F.conv2d(image, kernel, self.bias, padding=(0, left), dilation=(1, *self.dilation))
        return exact_gelu(output.permute(0, 2, 3, 1).squeeze(1))


class GlobalAttention(nn.Module):
    """Each head makes one query from the global vector and attends over all positions."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.Wq = _head_weights(config.n_heads, config.d_global, config.d_key)
        self.Wk = _head_weights(config.n_heads, config.d_seq, config.d_key)
        self.Wv = _head_weights(config.n_heads, config.d_seq, config.d_value)

    def forward(self, glob: Tensor, seq: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        """The heads' results (B, G) and weights (B, H, L). Position l counts `counts[l]` times."""
        query = torch.tanh(glob @ self.Wq)  # (H, B, key)
        keys = torch.sigmoid(_per_head(seq, 2 * self.Wk))  # (H, B, L, key)
        values = exact_gelu(_per_head(seq, self.Wv))  # (H, B, L, value)
        return attend(query, keys, values, counts)


def attend(query: Tensor, keys: Tensor, values: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    # The original's key is tanh(k) = 2 sigmoid(2k) - 1. The softmax ignores the 1, and sigmoid is
    # far faster than tanh.
    scores = 2 * query.unsqueeze(2) @ keys.transpose(2, 3) / math.sqrt(query.shape[-1])
    weights = torch.softmax(scores + counts.log(), dim=-1)  # (H, B, 1, L)
    attended = _weighted_mean(weights, values).transpose(0, 1).flatten(1)
    return attended, weights.squeeze(2).transpose(0, 1) / counts


def _weighted_mean(weights: Tensor, values: Tensor) -> Tensor:
    """In pieces: one running fp32 sum over a titin's positions is off by 1e-3."""
    if weights.shape[-1] <= _POSITIONS_PER_SUM:
        return weights.to(values.dtype) @ values
    pieces = zip(
        weights.to(values.dtype).split(_POSITIONS_PER_SUM, dim=3),
        values.split(_POSITIONS_PER_SUM, dim=2),
        strict=True,
    )
    return torch.stack([w @ v for w, v in pieces]).sum(0) / weights.sum(3, keepdim=True)


def _per_head(seq: Tensor, weights: Tensor) -> Tensor:
    """(B, L, S) times (H, S, width). Heads come first so that nothing has to be copied."""
    rows = seq.flatten(0, 1).expand(len(weights), -1, -1)
    return (rows @ weights).unflatten(1, seq.shape[:2])


def _head_weights(n_heads: int, d_in: int, d_out: int) -> nn.Parameter:
    bound = 1 / math.sqrt(d_in)
    return nn.Parameter(torch.empty(n_heads, d_in, d_out).uniform_(-bound, bound))


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        d_seq, d_global = config.d_seq, config.d_global
        self.global_to_seq_dense = Dense(d_global, d_seq)
        self.narrow_conv = Conv(d_seq, d_seq, config.kernel_size)
        self.wide_conv = Conv(d_seq, d_seq, config.kernel_size, dilation=config.dilation)
        self.seq_merge1_norm = nn.LayerNorm(d_seq, eps=LAYER_NORM_EPSILON)
        self.seq_dense = Dense(d_seq, d_seq)
        self.seq_merge2_norm = nn.LayerNorm(d_seq, eps=LAYER_NORM_EPSILON)
        self.global_dense1 = Dense(d_global, d_global)
        self.global_attention = GlobalAttention(config)
        self.global_merge1_norm = nn.LayerNorm(d_global, eps=LAYER_NORM_EPSILON)
        self.global_dense2 = Dense(d_global, d_global)
        self.global_merge2_norm = nn.LayerNorm(d_global, eps=LAYER_NORM_EPSILON)

    def forward(
        self, seq: Tensor, glob: Tensor, counts: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Return each layer's output, by name, and the attention weights."""
        out = {}
        # (B, L, S)
        out["global-to-seq-dense"] = from_global = self.global_to_seq_dense(glob)
        out["narrow-conv"] = narrow = self.narrow_conv(seq)
        out["wide-conv"] = wide = self.wide_conv(seq)
        out["seq-merge1"] = seq = seq + from_global.unsqueeze(1) + narrow + wide
        out["seq-merge1-norm"] = seq = self.seq_merge1_norm(seq)
        out["seq-dense"] = dense = self.seq_dense(seq)
        out["seq-merge2"] = seq = seq + dense
        out["seq-merge2-norm"] = seq = self.seq_merge2_norm(seq)
        # (B, G)
        attended, weights = self.global_attention(glob, seq, counts)
        out["global-attention"] = attended
        out["global-dense1"] = dense = self.global_dense1(glob)
        out["global-merge1"] = glob = glob + dense + attended
        out["global-merge1-norm"] = glob = self.global_merge1_norm(glob)
        out["global-dense2"] = dense = self.global_dense2(glob)
        out["global-merge2"] = glob = glob + dense
        out["global-merge2-norm"] = self.global_merge2_norm(glob)
        return out, weights


@dataclass(frozen=True)
class Fold:
    """Folded padding: position `index` stands for `count` equal PAD positions.

    The original masks nothing, so PAD positions shape every output. But a block sees only `reach`
    positions each way. After block k, all PAD positions farther than k * reach from both the
    sequence and the right edge therefore hold the same vector, and one stand-in can carry it.
    """

    index: int
    count: int

    @staticmethod
    def start(tokens: Tensor, seq_len: int) -> tuple[Tensor, "Fold"]:
        """Append one PAD that stands for all the padding up to `seq_len`."""
        length = tokens.shape[1]
        if seq_len < length:
            raise ProteinBertError(f"seq_len {seq_len} is less than the tokens' length, {length}")
        if seq_len == length:
            return tokens, Fold(index=0, count=1)
        return F.pad(tokens, (0, 1), value=PAD), Fold(index=length, count=seq_len - length)

    def widen(self, seq: Tensor, reach: int) -> tuple[Tensor, "Fold"]:
        """Spell out the positions that the next block will tell apart from the stand-in."""
        added = min(2 * reach, self.count - 1)
        return self._repeat(seq, added + 1), Fold(self.index + added // 2, self.count - added)

    def unfold(self, seq: Tensor) -> Tensor:
        """(batch, folded length, width) to (batch, seq_len, width)."""
        return self._repeat(seq, self.count)

    def counts(self, seq: Tensor) -> Tensor:
        """How many positions each position of `seq` stands for."""
        # At least float32: a count can be past what fp16 holds.
        dtype = torch.promote_types(seq.dtype, torch.float32)
        counts = torch.ones(seq.shape[1], dtype=dtype, device=seq.device)
        counts[self.index : self.index + 1].fill_(self.count)
        return counts

    def _repeat(self, seq: Tensor, times: int) -> Tensor:
        if times == 1:
            return seq
        copies = seq[:, self.index : self.index + 1].expand(-1, times, -1)
        return torch.cat([seq[:, : self.index], copies, seq[:, self.index + 1 :]], dim=1)


class Encoding(NamedTuple):
    layers: dict[str, Tensor]  # by Keras name: (B, width) or (B, L, width)
    attention: Tensor | None  # (B, blocks, H, L)


class ProteinBERT(nn.Module):
    """The network, as a plain torch module. `load` gives one with weights.

    Its methods run `tokens` (B, L) as they are. With `seq_len`, the result is that of the same
    tokens padded to that length. The added padding is folded, so it costs little.
    `annotations` (B, n_annotations) default to zeros.

    Args:
        config: the sizes. The default is the published model's.

    Returns:
        When called, the probabilities of tokens and of annotations, as the original does.

    Example:
        >>> tokens = torch.from_numpy(pb.tokenize_seqs(["MKV"], 5)).long()
        >>> [tuple(output.shape) for output in model(tokens, seq_len=512)]
        [(1, 512, 26), (1, 8943)]
    """

    first_seq_len = FIRST_AUTO_SEQ_LEN  # where the `auto` rule starts doubling
    absent: tuple[str, ...] = ()  # layers that an imported fine-tuned file did not keep
    origin = "scratch"  # where its weights came from
    loaded_sha256: str | None = None  # of those weights, so that `save` can tell if they changed

    def __init__(self, config: ModelConfig | None = None) -> None:
        super().__init__()
        self.config = config = config or ModelConfig()
        self.dense_global_input = Dense(config.n_annotations, config.d_global)
        self.embedding_seq_input = nn.Embedding(VOCAB_SIZE, config.d_seq)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.n_blocks))
        self.output_seq = nn.Linear(config.d_seq, VOCAB_SIZE)
        self.output_annotations = nn.Linear(config.d_global, config.n_annotations)

    def forward(
        self, tokens: Tensor, annotations: Tensor | None = None, *, seq_len: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """Probabilities of tokens (B, seq_len, 26) and of annotations (B, n_annotations)."""
        names = ("output-seq", "output-annotations")
        found = self.encode(tokens, annotations, seq_len=seq_len, layers=names).layers
        return found["output-seq"], found["output-annotations"]

    def encode(
        self,
        tokens: Tensor,
        annotations: Tensor | None = None,
        *,
        seq_len: int | None = None,
        layers: Collection[str] = (),
        attention: bool = False,
        keep_padding: bool = True,
    ) -> Encoding:
        """Return the named layers' outputs and, on request, the attention weights.

        Without `keep_padding`, they cover the positions of `tokens` rather than all `seq_len`.
        """
        wanted = {name: find_layer(self.config, name) for name in layers}
        self._refuse_absent(list(wanted))
        if attention:
            self._refuse_absent([f"global-attention-block{len(self.blocks)}"])
        with full_fp32(tokens.device.type):
            return self._encode(tokens, annotations, seq_len, wanted, attention, keep_padding)

    def embeddings(
        self,
        tokens: Tensor,
        seq_len: int | None = None,
        *,
        layer: str = "last",
        per_residue: bool = False,
    ) -> Tensor:
        """Compute what `embed` gives, as a tensor with gradients, for a head of your own.

        Args:
            tokens: (B, L), from `tokenize_seqs`.
            seq_len: the padded length. The default is the first of 512, 1024, ... that holds L.
                A fine-tuned model starts at its training length.
            layer: last, all, or a Keras layer name.
            per_residue: whether to give one row per token, START and END included.

        Returns:
            (B, width), or (B, L, width).

        Example:
            >>> tokens = torch.from_numpy(pb.tokenize_seqs(["MKV", "ACDEF"], 7)).long()
            >>> tuple(model.embeddings(tokens).shape)
            (2, 512)
        """
        if seq_len is None:
            seq_len = first_doubling(self.first_seq_len, tokens.shape[1])
        names = [found.name for found in select_layers(self.config, layer, per_residue)]
        layers, _ = self.encode(tokens, seq_len=seq_len, layers=names, keep_padding=False)
        return torch.cat([output.float() for output in layers.values()], dim=-1)

    def _encode(
        self,
        tokens: Tensor,
        annotations: Tensor | None,
        seq_len: int | None,
        wanted: dict[str, Layer],
        attention: bool,
        keep_padding: bool,
    ) -> Encoding:
        n_given = tokens.shape[1]
        tokens, fold = Fold.start(tokens, n_given if seq_len is None else seq_len)
        found: dict[str, Tensor] = {}
        heads: list[Tensor] = []

        def positions(folded: Tensor) -> Tensor:
            return fold.unfold(folded) if keep_padding else folded[:, :n_given]

        def keep(name: str, output: Tensor) -> Tensor:
            if name in wanted:
                found[name] = positions(output) if wanted[name].per_residue else output
            return output

        glob = keep("dense-global-input", self._global_input(annotations, len(tokens)))
        seq = keep("embedding-seq-input", self.embedding_seq_input(tokens))
        for number, block in enumerate(self.blocks, start=1):
            seq, fold = fold.widen(seq, self.config.reach)
            outputs, weights = block(seq, glob, fold.counts(seq))
            seq, glob = outputs["seq-merge2-norm"], outputs["global-merge2-norm"]
            for name, output in outputs.items():
                keep(f"{name}-block{number}", output)
            if attention:
                heads.append(positions(weights.transpose(1, 2)).transpose(1, 2))
        if "output-seq" in wanted:
            keep("output-seq", torch.softmax(self.output_seq(seq), dim=-1))
        if "output-annotations" in wanted:
            keep("output-annotations", torch.sigmoid(self.output_annotations(glob)))

        in_order = {name: found[name] for name in wanted}
        return Encoding(in_order, torch.stack(heads, dim=1) if attention else None)

    def _refuse_absent(self, names: list[str]) -> None:
        if self.absent and (lost := unusable_layers(self.config, self.absent).intersection(names)):
            raise ProteinBertError(
                f"this model has no {min(lost)}: its task did not use that layer, so the "
                "fine-tuned file that it came from did not keep it"
            )

    def _global_input(self, annotations: Tensor | None, n_proteins: int) -> Tensor:
        dense = self.dense_global_input
        if annotations is None and is_untouched(dense, Dense):
            return exact_gelu(dense.bias).repeat(n_proteins, 1)  # the product would be all zeros
        if annotations is None:
            annotations = self.output_seq.weight.new_zeros(n_proteins, self.config.n_annotations)
        return dense(
            annotations.to(self.output_seq.weight.dtype)
        )  # the official encoder gives int8


class TunedProteinBERT(ProteinBERT):
    """A ProteinBERT with a task's head on top. Calling it still gives the pretrained outputs."""

    table: str | None = None  # see Head

    def __init__(self, config: ModelConfig, head: "Head") -> None:
        super().__init__(config)
        self.task, self.reads, self.first_seq_len = head.task, head.reads, head.seq_len
        self.table = head.table
        self.head = nn.Linear(*head.kernel.shape)

    def logits(self, tokens: Tensor, seq_len: int | None = None) -> Tensor:
        """Compute the head's outputs before any sigmoid or softmax, with gradients.

        Args:
            tokens: (B, L), from `tokenize_seqs`.
            seq_len: the padded length. The default is the training length, doubled until it
                holds L, as in `predict`.

        Returns:
            (B, outputs). For a per-residue task it is (B, L, outputs), with residue 1 at index 1.

        Example:
            >>> tokens = torch.from_numpy(pb.tokenize_seqs(["MKV", "ACDEF"], 7)).long()
            >>> tuple(tuned.logits(tokens, seq_len=512).shape)
            (2, 1)
        """
        with full_fp32(tokens.device.type):
            return self.head(self.features(tokens, seq_len))

    def features(self, tokens: Tensor, seq_len: int | None = None) -> Tensor:
        """Compute what the head reads: (B, width), or (B, L, width)."""
        return self.embeddings(tokens, seq_len, layer=self.reads, per_residue=self.task.per_residue)

    def predictions(self, features: Tensor) -> Tensor:
        """Turn features into probabilities or, for a numeric task, into values."""
        logits = self.head(features)
        if self.task.kind == "numeric":
            return logits
        return logits.softmax(dim=-1) if self.task.kind == "categorical" else logits.sigmoid()


@contextlib.contextmanager
def full_fp32(device_type: str) -> Iterator[None]:
    """Keep fp32 products from being rounded to TF32, HF32 or bf16, which devices do by default.

    The switches belong to the process, so the last thread to leave puts them back as they were.
    """
    with _switching:
        _switched.setdefault(device_type, _switch_off_rounding(device_type))
        _n_inside[device_type] += 1
    try:
        yield
    finally:
        with _switching:
            _n_inside[device_type] -= 1
            if not _n_inside[device_type]:
                _switch_back(_switched.pop(device_type))


def _switch_off_rounding(device_type: str) -> list[_Switch]:
    """Set each of the device's switches to full precision, and return their earlier values."""
    backends: Any = torch.backends
    exact: list[_Switch] = []
    if device_type == "npu":
        npu = torch.get_device_module("npu")
        _switch_off_compiler(npu)
        exact = [(npu.conv, "allow_hf32", False), (npu.matmul, "allow_hf32", False)]
    elif hasattr(backends, "fp32_precision"):  # from torch 2.9
        owners = {
            "cuda": [backends.cudnn.conv, backends.cuda.matmul],
            "cpu": [backends.mkldnn.conv, backends.mkldnn.matmul],
        }
        exact = [(owner, "fp32_precision", "ieee") for owner in owners.get(device_type, [])]
    elif device_type == "cuda":
        exact = [(backends.cudnn, "allow_tf32", False), (backends.cuda.matmul, "allow_tf32", False)]
    earlier = [(owner, name, getattr(owner, name)) for owner, name, _ in exact]
    for owner, name, value in exact:
        setattr(owner, name, value)
    return earlier


def _switch_back(switches: list[_Switch]) -> None:
    for owner, name, value in switches:
        if name == "fp32_precision":
            owner.fp32_precision = "none"  # a value that was inherited stays inherited
        if getattr(owner, name) != value:
            setattr(owner, name, value)


@functools.cache
def _switch_off_compiler(npu: Any) -> None:
    """Either setting sends convolutions through a compiler, once per shape. They stay off."""
    npu.set_compile_mode(jit_compile=False)
    npu.config.allow_internal_format = False
