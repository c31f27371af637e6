"""Imports run one way between the package's parts, and each side needs only its own framework."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from helpers import ROOT

PACKAGE = ROOT / "scripts" / "proteinbert_pytorch"


def imported_parts(path):
    """The top-level modules, folders and libraries that a file imports, anywhere in it."""
    depth = len(path.relative_to(PACKAGE).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (f"library {alias.name.split('.')[0]}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield f"library {node.module.split('.')[0]}"
        elif isinstance(node, ast.ImportFrom) and node.level == depth:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.split(".")[0] for name in names)


@pytest.fixture(scope="module")
def imports():
    graph = defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        graph[part] |= set(imported_parts(path)) - {part}
    return dict(graph)


def reached_from(part, imports):
    direct = imports.get(part, set())
    return direct.union(*(reached_from(other, imports) for other in direct))


def test_no_part_imports_itself_through_others(imports):
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("data") < order.index("training") < order.index("cli")


def test_only_the_entry_point_imports_the_commands(imports):
    assert [part for part, used in imports.items() if "cli" in used] == ["__main__"]


@pytest.mark.parametrize("part", ["ascend", "data", "embedding_files", "plots", "weights"])
def test_parts_that_both_sides_share_need_no_framework(part, imports):
    assert not reached_from(part, imports) & {"library torch", "library tensorflow"}


def test_only_the_reference_imports_tensorflow(imports):
    users = [part for part, used in imports.items() if "library tensorflow" in used]
    assert users == ["tf_reference"]
