"""Imports run one way between the package's parts, and each side needs only its own framework."""

import ast
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from helpers import ROOT, run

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


def test_no_part_imports_itself_through_others(imports):
    order = list(TopologicalSorter(imports).static_order())
    layers = ["spec", "files", "sequences", "datasets", "embedding", "training", "cli"]
    assert [part for part in order if part in layers] == layers


def test_only_the_entry_point_imports_the_commands(imports):
    assert [part for part, used in imports.items() if "cli" in used] == ["__main__"]


def test_the_root_has_at_most_nine_modules():
    names = {path.stem for path in PACKAGE.glob("*.py")}
    assert len(names) <= 9 and {"model", "inference", "convert_weights", "finetune"} <= names


def test_what_both_sides_share_needs_no_framework():
    folders = ["spec", "files", "sequences", "datasets", "weights", "plots", "parity", "deploy"]
    found = {
        f"{name}.{path.stem}" for name in folders for path in (PACKAGE / name).glob("[a-z]*.py")
    }
    need_torch = {"weights.pt_file", "weights.custom_models", "weights.torch_archive"}
    need_torch |= {"parity.port", "parity.selfcheck", "parity.onnx_export"}
    shared = sorted(found - need_torch | {"embedding.writers", "training.recipe", "cli.main"})
    program = "import sys\n"
    program += "".join(f"import proteinbert_pytorch.{name}\n" for name in shared)
    run(sys.executable, "-c", program + "assert 'torch' not in sys.modules").ok()


def test_only_the_tensorflow_sides_import_tensorflow(imports):
    users = [part for part, used in imports.items() if "library tensorflow" in used]
    assert sorted(users) == ["bert", "tf_reference", "tracing"]
