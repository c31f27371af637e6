"""Writes deploy_toolkit as a folder that runs alone, from the bundle's own files."""

import shutil
from pathlib import Path

from ..errors import ProteinBertError
from ..files.outputs import scratch_beside
from .pack import BUNDLE

_SCRIPTS = ("convert_weights.py", "inference_npu.py", "finetune_npu.py", "README.md")
_FROM_BUNDLE = (
    *("setup.sh", "requirements.txt", "pyproject.toml", "scripts/proteinbert_pytorch"),
    *("examples/proteins.fasta", "examples/synthetic_labelled.csv"),
)


def write_kit(folder: Path) -> list[Path]:
    """Write the kit into a new or empty folder, and return its files."""
    sources = {name: BUNDLE / "deploy_toolkit" / name for name in _SCRIPTS}
    sources |= {name: BUNDLE / name for name in _FROM_BUNDLE}
    if not all(path.exists() for path in sources.values()):
        raise ProteinBertError("kit needs the bundle's folder: run it from a clone")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ProteinBertError(
            f"{folder} exists and is not an empty folder: choose another --output"
        )
    if folder.resolve().is_relative_to(BUNDLE / "scripts"):
        raise ProteinBertError("the kit cannot be inside scripts/, which it copies")
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with scratch_beside(folder) as partial:
        for name, source in sources.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(
                    source, partial / name, ignore=shutil.ignore_patterns("__pycache__")
                )
            else:
                shutil.copy(source, partial / name)
        if folder.exists():  # it may be someone's current folder, so it has to stay the same one
            for path in partial.iterdir():
                path.rename(folder / path.name)
        else:
            partial.rename(folder)
    return [path for path in folder.rglob("*") if path.is_file()]
