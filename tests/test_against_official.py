"""Live comparisons with the official TensorFlow package, in its own environment."""

import json
import os

import numpy as np
import pytest

from helpers import EXAMPLE, OFFICIAL_SIDE, ROOT, assert_equal_in_fp32, run_official
from proteinbert_pytorch.convert_weights import read_weights
from proteinbert_pytorch.inference import tokenize_seqs
from proteinbert_pytorch.parity.recording import STORED, read_recording
from proteinbert_pytorch.weights.name_map import slots

pytestmark = pytest.mark.tensorflow

RECORD = ROOT / "scripts" / "tools" / "record_official_outputs.py"
PROTEINS = os.environ.get("PROTEINBERT_TEST_PROTEINS", EXAMPLE)
AWKWARD = ["ACDEFGHIKLMNPQRSTUVWXY", "", "BZJO*-. 1", "mkv", "Mé中K"]


@pytest.mark.thorough
def test_full_size_is_equal_at_every_length_that_matters(cli, tmp_path):
    sweep = tmp_path / "sweep.npz"
    run_official(RECORD, "--sweep", "--proteins", PROTEINS, "--output", sweep).ok()
    assert cli("selfcheck", "--expected", sweep).ok().json["passed"]

    results = read_recording(sweep).results
    lengths = {len(case.sequence) for case, _ in results}
    # At seq_len 512, block k folds nothing from 509 - 40k residues on.
    assert {1, 510, 511, 2000} | {n - 40 * k for k in range(7) for n in (508, 509, 510)} <= lengths
    assert any(case.annotations.any() for case, _ in results)
    for case, outputs in results:
        assert outputs.per_protein.shape == (15599,)
        assert outputs.per_residue.shape == (case.seq_len, 1562)
        assert outputs.attention.shape == (6, 4, case.seq_len)


@pytest.mark.parametrize(
    ("n_blocks", "kernel_size", "dilation"),
    [(2, 4, 3), pytest.param(1, 5, 2, marks=pytest.mark.thorough)],
)
def test_other_sizes_pickled_by_the_official_package(
    cli, tmp_path, n_blocks, kernel_size, dilation
):
    pickled, converted, sweep = (tmp_path / name for name in ("w.pkl", "w.pt", "sweep.npz"))
    sizes = {"d_hidden_seq": 12, "d_hidden_global": 20, "n_heads": 2, "d_key": 7}
    sizes |= {"conv_kernel_size": kernel_size, "wide_conv_dilation_rate": dilation}
    request = {"n_annotations": 33, "sizes": {**sizes, "n_blocks": n_blocks}}
    request |= {"output": str(pickled), "seqs": AWKWARD}
    official = run_official(OFFICIAL_SIDE / "other_size.py", json.dumps(request)).ok().json

    cli("convert", "--input", pickled, "--output", converted, "--dilation", dilation).ok()
    table = slots(read_weights(converted).config)
    assert [[slot.keras_name, list(slot.shape)] for slot in table] == official["weights"]
    assert tokenize_seqs(AWKWARD, 40).tolist() == official["tokens"]

    options = ["--weights", pickled, "--dilation", dilation, "--proteins", PROTEINS]
    run_official(RECORD, "--sweep", *options, "--output", sweep).ok()
    assert cli("selfcheck", "--weights", converted, "--expected", sweep).ok().json["passed"]
    # The wrong dilation fits every shape, so only the comparison can show it.
    assert cli("selfcheck", "--weights", pickled, "--expected", sweep).status == 1


@pytest.mark.thorough
def test_stored_recording_is_what_the_official_package_gives(tmp_path):
    run_official(RECORD, "--output", tmp_path / "now.npz").ok()
    now, stored = read_recording(tmp_path / "now.npz"), read_recording(STORED)
    assert now.weights_sha256 == stored.weights_sha256
    for (_, fresh), (_, kept) in zip(now.results, stored.results, strict=True):
        np.testing.assert_array_equal(kept.tokens, fresh.tokens)
        for what in ("per_protein", "per_residue", "attention"):
            assert_equal_in_fp32(getattr(kept, what), getattr(fresh, what))
