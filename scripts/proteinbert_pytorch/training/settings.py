"""Merges a run's settings from flags, keywords and YAML. Imports no framework."""

import os
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import yaml

from ..errors import ProteinBertError, bullet_list
from ..files.formats import RUN, VERSIONS
from ..files.outputs import differences
from ..files.paths import PathLike, input_path
from ..sequences.entries import is_spelt_out
from .recipe import RECIPES, value_type

MADE_FROM = "made_from"
PATHS = ("input", "train", "valid", "test", "data_dir", "weights", "wild_type")
SETS = ("train", "valid", "test")


def read_yaml(path: PathLike) -> dict[str, Any]:
    """Read a config file, or the settings of a run."""
    values = _load(path)
    values.pop(MADE_FROM, None)
    values.pop("format_version", None)
    return {key.replace("-", "_"): v for key, v in values.items() if v not in ("", "null", "~")}


def read_run_settings(path: Path) -> tuple[dict[str, Any], dict[str, str] | None]:
    """Return a run's settings, and the digests of its inputs, which version 1 did not keep."""
    values, stored = read_yaml(path), _load(path)
    if stored.get("format_version") == "1" and "per_residue" in values:
        # Version 1 of fine-tuning never scaled or reordered labels, or read a marked split.
        values["raw_labels"] = "true"
        if "benchmark" not in values:
            values["split_column"] = "none"
    return values, stored.get(MADE_FROM)


def _load(path: PathLike) -> dict[str, Any]:
    source = input_path(path, "the settings file")
    try:
        # Every value stays text until its setting's type is known: `yes` may be a label.
        values = yaml.load(source.read_bytes(), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ProteinBertError(f"{source} is not valid YAML: {error}") from error
    if not values:
        raise ProteinBertError(f"{source} is empty: give it settings, or leave out --config")
    if not isinstance(values, dict):
        raise ProteinBertError(f"{source} must have lines of the form `name: value`")
    if (version := values.get("format_version", "1")) not in map(str, range(1, VERSIONS[RUN] + 1)):
        raise ProteinBertError(f"{source} has format version {version}: update the bundle")
    return values


def build(values: Mapping[str, Any], *groups: type) -> list[Any]:
    """Make an instance of each dataclass, from the values that it has a field for."""
    known = [field.name for group in groups for field in fields(group)]
    if unknown := [name for name in values if name not in known]:
        raise ProteinBertError(f"unknown settings {unknown}. The settings: {', '.join(known)}")
    return [
        group(
            **{
                f.name: _typed(f.name, values[f.name], f.type)
                for f in fields(group)
                if f.name in values and (f.name, values[f.name]) != ("seq_len", "auto")
            }
        )
        for group in groups
    ]


def resolve(
    given: Mapping[str, Any], config: PathLike | None, resumed: Path | None, *groups: type
) -> list[Any]:
    """Put flags over the config file over the defaults. A resumed run keeps its own settings."""
    asked = {**(read_yaml(config) if config else {}), **given}
    saved = read_run_settings(resumed)[0] if resumed else {}
    merged = {**saved, **asked}
    settings = build({**RECIPES.get(str(merged.get("recipe")), {}), **merged}, *groups)
    if resumed:
        before, now = as_mapping(*build(saved, *groups)), as_mapping(*settings)
        for name in PATHS:  # files may move; their digests show whether they have changed
            before.pop(name, None)
            now.pop(name, None)
        if changes := differences(before, now):
            raise ProteinBertError(
                f"--resume cannot change a run's settings, which are in {resumed}:\n"
                + bullet_list(changes)
            )
    return settings


def as_mapping(*settings: Any) -> dict[str, Any]:
    return {k: v for group in settings for k, v in asdict(group).items() if v is not None}


def _typed(name: str, value: Any, annotation: Any) -> Any:
    if name in SETS and isinstance(value, list | tuple) and value:
        paths = [_typed(name, path, annotation) for path in value]
        return paths if len(paths) > 1 else paths[0]
    kind, text = value_type(annotation), str(value)
    try:
        if isinstance(value, list | dict):
            raise ValueError
        if kind is bool:
            return {"true": True, "yes": True, "false": False, "no": False}[text.lower()]
        is_sequence = name == "wild_type" and is_spelt_out(text)
        if name in PATHS and text not in ("seeded", "-") and not is_sequence:
            return os.path.abspath(Path(text).expanduser())  # noqa: PTH100 (keeps links as named)
        return kind(text)
    except (ValueError, KeyError):
        expected = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
        raise ProteinBertError(f"{name} must be {expected[kind]}, not {value!r}") from None


def files_named(settings: Mapping[str, Any]) -> list[str]:
    found: list[str] = []
    for name in PATHS:
        value = settings.get(name, [])
        found += [value] if isinstance(value, str) else value
    return [path for path in found if path != "seeded" and not is_spelt_out(path)]
