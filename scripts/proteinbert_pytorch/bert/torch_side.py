"""Runs the BERT of transformers on any device, and records every layer under Google's names."""

from typing import Any

import torch
from torch import Tensor, nn

from ..errors import ProteinBertError, first_few
from ..model import exact_gelu
from ..parity.model_trace import ModelTrace
from ..runtime.device import computing_in
from ..tracing.recorder import Recorder
from ..tracing.torch_layers import record_torch
from . import names, source
from .demo import padded_inputs


class _Gelu(nn.Module):
    """It computes the form that it is asked for, which F.gelu does not on Ascend."""

    def __init__(self, form: str) -> None:
        super().__init__()
        self.form = form

    def forward(self, x: Tensor) -> Tensor:
        return exact_gelu(x) if self.form == "erf" else nn.functional.gelu(x, approximate="tanh")


def record_transformers(
    name: str, text: str, second_text: str | None, gelu: str | None, device: torch.device
) -> ModelTrace:
    """`gelu` is erf or tanh, or None for what the model's own settings say."""
    import transformers

    folder = source.find_model(name)
    config = source.read_config(folder)
    source.weight_files(folder)
    source.read_vocabulary(folder)  # or transformers would go on with five special tokens
    activation = str(config.get("hidden_act", "gelu"))
    if gelu and not activation.startswith("gelu"):
        raise ProteinBertError(f"--gelu does not apply: this model's activation is {activation}")
    try:
        tokenizer = transformers.BertTokenizer.from_pretrained(folder)
        loaded: Any = transformers.BertModel.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
            use_safetensors=True,  # a .bin file is a pickle, which can run code
        )
    except Exception as error:  # transformers has many classes for a damaged folder
        raise ProteinBertError(f"transformers cannot load {name}: {error}") from error
    model, loading = loaded
    if absent := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
        raise ProteinBertError(f"the weights are not a whole BERT: they lack {first_few(absent)}")
    if loading["missing_keys"]:
        model.pooler = None  # transformers gave it random weights
    if gelu or activation == "gelu":
        for block in model.encoder.layer:
            block.intermediate.intermediate_act_fn = _Gelu(gelu or "erf")

    # Google's tokenizer reads "[MASK]" in a text as plain characters.
    encoded = tokenizer(
        text, second_text or None, return_token_type_ids=True, split_special_tokens=True
    )
    inputs = padded_inputs(
        encoded["input_ids"],
        encoded["token_type_ids"],
        config["max_position_embeddings"],
        config["type_vocab_size"],
    )
    arguments = dict(
        zip(("input_ids", "attention_mask", "token_type_ids"), inputs.values(), strict=True)
    )
    with computing_in("fp32", device):
        trace = record_torch(model.to(device).eval(), arguments | {"return_dict": True})

    recorder = Recorder("PyTorch", inputs)
    by_module = {step.name: step for step in trace.steps}
    for layer in names.layers(config, with_pooler=model.pooler is not None):
        step = by_module[layer.module]
        x, y = ([trace.arrays[key] for key in keys] for keys in (step.inputs, step.outputs))
        recorder.record(layer.scope, step.kind, x, y, step.settings, trace.weights_of(step))
    google_names = {"last_hidden_state": "sequence_output", "pooler_output": "pooled_output"}
    return recorder.finish(
        {
            new: trace.arrays[trace.outputs[old]]
            for old, new in google_names.items()
            if old in trace.outputs
        }
    )
