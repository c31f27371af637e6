"""Finds a PyTorch BERT on the hub or in a folder, and reads its settings and vocabulary."""

import contextlib
import json
from pathlib import Path
from typing import Any

from ..errors import ProteinBertError

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_SMALL_FILES = ["config.json", "vocab.txt", "tokenizer.json", "tokenizer_config.json", _INDEX]
SIZES = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads"),
    *("intermediate_size", "max_position_embeddings", "type_vocab_size"),
)


def find_model(name: str) -> Path:
    """Return the model's folder. A hub name is downloaded, once it is known to be a BERT."""
    folder = Path(name).expanduser()
    if folder.exists():
        read_config(folder)
        return folder
    folder = _download(name, _SMALL_FILES)
    read_config(folder)
    return _download(name, [path.name for path in _listed_weight_files(folder)])


def _download(name: str, files: list[str]) -> Path:
    """Fetch those of the files that the model has. Not every mirror can list a model's files."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        folder = Path(hf_hub_download(name, "config.json")).parent
        for file in files:
            with contextlib.suppress(EntryNotFoundError):
                hf_hub_download(name, file)
        return folder
    except Exception as error:  # the hub's client and its HTTP library have many classes
        raise ProteinBertError(
            f"{name} is not a folder, and the model hub did not give it: {error}"
        ) from error


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ProteinBertError(f"{path.parent} is not a model's folder: it has no {path.name}")
    try:
        contents = json.loads(path.read_bytes())
    except ValueError as error:
        raise ProteinBertError(f"{path} is not JSON: {error}") from error
    if not isinstance(contents, dict):
        raise ProteinBertError(f"{path} must hold a JSON object")
    return contents


def read_config(folder: Path) -> dict[str, Any]:
    """Read config.json, and refuse any network that Google's code does not compute."""
    config = read_json(folder / "config.json")
    if (architecture := config.get("model_type", "bert")) != "bert":
        raise ProteinBertError(f"this is a {architecture} model, and only bert is supported")
    if (positions := config.get("position_embedding_type") or "absolute") != "absolute":
        raise ProteinBertError(
            f"this BERT has {positions} positions, and Google's has absolute ones"
        )
    if config.get("is_decoder"):
        raise ProteinBertError("this BERT is a decoder, and Google's code has only the encoder")
    check_sizes(config, folder / "config.json")
    return config


def check_sizes(config: dict[str, Any], path: Path) -> None:
    for size in SIZES:
        if type(config.get(size)) is not int or config[size] < 1:
            raise ProteinBertError(f"{path} must give {size} as a whole number above 0")
    if config["hidden_size"] % config["num_attention_heads"]:
        raise ProteinBertError(f"in {path}, num_attention_heads does not divide hidden_size")


def weight_files(folder: Path) -> list[Path]:
    files = _listed_weight_files(folder)
    if absent := [path.name for path in files if not path.is_file()]:
        raise ProteinBertError(
            f"{folder} has no {absent[0]}. Only safetensors weights are read: "
            "load the model in transformers, and save it with save_pretrained"
        )
    return files


def _listed_weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return [folder / _WEIGHTS]
    shards = read_json(folder / _INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise ProteinBertError(f"{folder / _INDEX} has no weight_map")
    return [folder / name for name in sorted({Path(str(name)).name for name in shards.values()})]


def read_vocabulary(folder: Path) -> list[str]:
    """Return the tokens by id. Recent versions of transformers save them only in tokenizer.json."""
    if (path := folder / "vocab.txt").is_file():
        try:
            return path.read_text("utf-8-sig").removesuffix("\n").split("\n")
        except UnicodeError as error:
            raise ProteinBertError(f"{path} is not UTF-8 text") from error
    if not (path := folder / "tokenizer.json").is_file():
        raise ProteinBertError(
            f"{folder} has neither vocab.txt nor tokenizer.json: save the tokenizer there too"
        )
    model = read_json(path).get("model")
    if not isinstance(model, dict) or not isinstance(ids := model.get("vocab"), dict):
        raise ProteinBertError(f"{path} holds no WordPiece vocabulary")
    if model.get("type", "WordPiece") != "WordPiece" or set(ids.values()) != set(range(len(ids))):
        raise ProteinBertError(f"{path} holds no WordPiece vocabulary with ids from 0")
    return sorted(ids, key=ids.__getitem__)


def is_uncased(folder: Path) -> bool:
    """Tell whether text is put in lower case, which is the default in transformers too."""
    path = folder / "tokenizer_config.json"
    return bool(read_json(path).get("do_lower_case", True)) if path.is_file() else True
