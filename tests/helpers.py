"""Sizes, paths and small tools that the tests share."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from proteinbert_pytorch.spec.architecture import ModelConfig

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples" / "proteins.fasta"
OFFICIAL_SIDE = ROOT / "tests" / "official_side"
REFERENCE_PYTHON = ROOT / ".venv-tf" / "bin" / "python"
# Otherwise, slow tests run on one or two cases of each kind.
TEST_ALL = bool(os.environ.get("PROTEINBERT_TEST_ALL"))

# No two sizes are equal, so a mixed-up axis changes a shape.
SMALL = ModelConfig(n_annotations=30, d_seq=16, d_global=24, n_blocks=2, n_heads=3, d_key=5)


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def ok(self):
        assert self.status == 0, self.out + self.err
        return self

    def warned(self, *phrases):
        """One of the warnings in its JSON has all of these phrases."""
        doubts = self.ok().json["warnings"]
        assert any(all(phrase in doubt for phrase in phrases) for doubt in doubts), doubts
        return self

    def refused(self, *phrases):
        assert self.status == 2, self.out + self.err
        assert "Traceback" not in self.err
        for phrase in phrases:
            assert phrase in self.err, self.err
        return self


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def run_official(*arguments, **options):
    """Never skips: a comparison that did not run must not look like one that passed."""
    assert REFERENCE_PYTHON.exists(), "run `bash setup.sh --reference`, or `bash tests/run.sh`"
    return run(REFERENCE_PYTHON, *arguments, **options)


def protein(length, seed=0):
    return "".join(random.Random(seed).choices("ACDEFGHIKLMNPQRSTVWY", k=length))


def write_fasta(path, records):
    path.write_text("".join(f">{name}\n{seq}\n" for name, seq in records.items()), "utf-8")
    return path


def assert_equal_in_fp32(found, expected):
    """The fp32 tolerance, written out apart from the product's own."""
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-4, equal_nan=False)
    assert np.linalg.norm(found - expected) <= 5e-5 * np.linalg.norm(expected)


def copy_bundle(target):
    """What a user gets: no environments, outputs or caches."""
    left_out = shutil.ignore_patterns(".*", "__pycache__", "outputs", "dist", "env.sh")
    return shutil.copytree(ROOT, target, symlinks=True, ignore=left_out)


def environment_with_requirements(folder, python=sys.executable):
    """A new environment that borrows another's packages, but not its link to the checkout."""
    run(python, "-m", "venv", folder).ok()
    (site_packages,) = folder.glob("lib/python*/site-packages")
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").ok().out
    (site_packages / "borrowed.pth").write_text(packages)
    return folder / "bin"


def interrupt_after(monkeypatch, n_epochs):
    from proteinbert_pytorch.training.loop import Trainer  # the TensorFlow side imports this file

    left, run_epoch = iter(range(n_epochs)), Trainer._run_epoch

    def limited(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return run_epoch(*arguments)

    monkeypatch.setattr(Trainer, "_run_epoch", limited)
