"""Reads `--map`, which says which of the candidate's names belongs to which of the reference's."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from ..errors import ProteinBertError, first_few
from ..files.paths import PathLike, input_path

MapSource = PathLike | Mapping[str, str | None]

_EXAMPLE = "one `reference name: candidate name` per line, or `name: null` to leave a name out"


class NameMap(NamedTuple):
    pairs: dict[str, str]  # from the reference's name to the candidate's
    left_out: list[str]


def read_map(
    source: MapSource | None, reference: Collection[str], candidate: Collection[str]
) -> NameMap:
    """Read a map, and check it against the names that the two sides hold."""
    if source is None:
        return NameMap({}, [])
    entries = source if isinstance(source, Mapping) else _read_yaml(source)
    pairs = {name: other for name, other in entries.items() if other is not None}
    left_out = [name for name, other in entries.items() if other is None]
    for names, known, side in (
        (pairs, reference, "the reference"),
        (pairs.values(), candidate, "the candidate"),
        (left_out, [*reference, *candidate], "either side"),
    ):
        if unknown := [repr(name) for name in names if name not in list(known)]:
            raise ProteinBertError(
                f"the map names {first_few(unknown)}, which is not in {side}. "
                f"The names there are {first_few(list(known))}"
            )
    targets = list(pairs.values())
    if repeated := [name for name in dict.fromkeys(targets) if targets.count(name) > 1]:
        raise ProteinBertError(f"the map pairs the candidate's {first_few(repeated)} twice")
    return NameMap(pairs, left_out)


def _read_yaml(source: PathLike) -> dict[str, str | None]:
    import yaml  # `compare` needs only NumPy until it is given a map

    path = input_path(source, "the map")
    try:
        # Nodes keep each name as it was typed: a loader would read the layer 0.10 as 0.1.
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise ProteinBertError(f"the map {path} is not YAML in UTF-8: {error}") from error
    if not isinstance(root, yaml.MappingNode):
        raise ProteinBertError(f"the map {path} must hold {_EXAMPLE}")
    entries: dict[str, str | None] = {}
    for name, other in root.value:
        where = f"line {name.start_mark.line + 1} of the map {path}"
        is_plain = isinstance(name, yaml.ScalarNode) and isinstance(other, yaml.ScalarNode)
        if not is_plain or not other.value:
            raise ProteinBertError(f"{where} is not two names: write {_EXAMPLE}")
        if name.value in entries:
            raise ProteinBertError(f"{where} gives {name.value!r} a second time")
        entries[name.value] = None if other.tag.endswith(":null") else other.value
    return entries
