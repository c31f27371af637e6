"""The forms in which people pickle a ProteinBERT."""

from pathlib import Path
from typing import Any

from ..errors import ProteinBertError
from ..spec.head import Array
from ..spec.tasks import Task
from .match_shapes import Saved, as_float32
from .unpickle import Inert, as_array, load_inert


def read_pickle(path: Path) -> Saved:
    with path.open("rb") as file:
        contents = load_inert(file)
    parts = list(contents.values()) if isinstance(contents, dict) else contents
    parts = parts if isinstance(parts, list | tuple) else [parts]
    generators = [
        part for part in parts if isinstance(part, Inert) and hasattr(part, "model_weights")
    ]
    if len(generators) == 1:
        try:
            return _from_generator(generators[0])
        except (AttributeError, TypeError) as error:
            raise ProteinBertError(
                f"its generator is not like the official ones ({error})"
            ) from None
    match contents:
        case (int() as n_annotations, [*items], _):
            return Saved(_arrays(items), n_annotations=n_annotations)
        case ([*items], _):
            return Saved(_arrays(items))
        case [first, *_] if as_array(first) is not None:
            return Saved(_arrays(parts))
    raise ProteinBertError(
        "it is a pickle, but not of (n_annotations, arrays, optimizer arrays), a model generator, "
        "a list of arrays, or (arrays, optimizer arrays)"
    )


def _arrays(items: Any) -> list[Array]:
    return [as_float32(as_array(item), index) for index, item in enumerate(items)]


def _from_generator(generator: Any) -> Saved:
    """Its own weights are the tuned ones, and those of the generator inside it the pretrained."""
    if generator.model_weights is None:
        raise ProteinBertError("its generator was never trained, so it has no weights of its own")
    inner = getattr(generator, "pretraining_model_generator", generator)
    sizes = inner.create_model_kwargs
    if (
        not _is(inner.create_model_function, "create_model")
        or sizes.get("activation", "gelu") != "gelu"
    ):
        raise ProteinBertError(
            f"its network is not the official one with GELU: {inner.create_model_function.called}, "
            f"with {sizes}"
        )
    saved = Saved(
        _arrays(generator.model_weights), dilation=sizes.get("wide_conv_dilation_rate", 5)
    )
    if inner is generator:
        return saved
    shaping = generator.pretraining_model_manipulation_function
    if shaping and not _is(shaping, "get_model_with_hidden_layers_as_outputs"):
        saved.custom = shaping.called
    if not _is(generator, "FinetuningModelGenerator"):
        saved.custom = generator.called
    saved.pretrained = _arrays(inner.model_weights or [])
    saved.origin = getattr(generator, "weights_origin", None)
    saved.seq_len = getattr(generator, "start_seq_len", None)
    kind, labels = generator.output_spec.output_type, generator.output_spec.unique_labels
    labels = getattr(
        generator, "class_names", labels if as_array(labels) is None else as_array(labels)
    )
    classes = () if labels is None else tuple(map(str, labels))
    saved.task = Task(kind.output_type, bool(kind.is_seq), classes)
    return saved


def _is(stand_in: Any, name: str) -> bool:
    return bool(stand_in.called.rpartition(".")[2] == name)
