import json
import pickle

import numpy as np
import pytest

import proteinbert_pytorch
import toy_tasks
from helpers import EXAMPLE, OFFICIAL_SIDE, ROOT, assert_equal_in_fp32, run_official
from proteinbert_pytorch.finetune import finetune


def tuned(folder, weights, kind, per_residue):
    train = toy_tasks.labelled(kind, per_residue, 40, seed=1)
    options = {"max_epochs": 1, "final_epochs": 0, "seq_len": 128, "batch_size": 8}
    finetune(train, task=kind, per_residue=per_residue, weights=weights, output=folder, **options)
    return folder / "model.pt"


def test_pickle_to_pytorch_to_pickle_is_bit_for_bit(cli, small_weights, tmp_path):
    arrays = [array.copy() for array in small_weights.arrays]
    arrays[1][:3] = -0.0, 1e-45, np.finfo(np.float32).max
    (tmp_path / "0.pkl").write_bytes(pickle.dumps((30, arrays, None)))
    for turn in range(2):
        cli("convert", "--input", tmp_path / f"{turn}.pkl", "--output", tmp_path / "w.pt").ok()
        cli("export", "--weights", tmp_path / "w.pt", "--output", tmp_path / f"{turn + 1}.pkl").ok()
    exported = (tmp_path / "1.pkl").read_bytes()
    n_annotations, found, _ = pickle.loads(exported)
    assert n_annotations == 30 and exported == (tmp_path / "2.pkl").read_bytes()
    assert [(a.dtype, a.shape, a.tobytes()) for a in found] == [
        (a.dtype, a.shape, a.tobytes()) for a in arrays
    ]
    assert b"numpy._core" not in exported  # which NumPy lacks before 1.26.1


@pytest.mark.tensorflow
def test_the_official_package_runs_an_exported_backbone(cli, small_pickle, tmp_path):
    model, exported = tuned(tmp_path, small_pickle, "multilabel", False), tmp_path / "w.pkl"
    cli("export", "--weights", model, "--output", exported).refused("no multilabel task")
    cli("export", "--weights", model, "--output", exported, "--backbone").ok()
    twin = ROOT / "scripts" / "tools" / "debug_layerwise_gpu.py"
    run_official(twin, "--weights", exported, cwd=tmp_path).ok()
    cli("trace", EXAMPLE, "--weights", exported, "--output", tmp_path / "t.npz").ok()
    cli("compare", tmp_path / "trace_gpu.npz", tmp_path / "t.npz").ok()
    models = map(proteinbert_pytorch.load, (model, exported, small_pickle))
    rows = [proteinbert_pytorch.embed(each, ["MKV"], seq_len=64) for each in models]
    assert np.array_equal(rows[0], rows[1]) and not np.array_equal(rows[0], rows[2])


@pytest.mark.tensorflow
def test_the_official_package_serves_and_scores_each_fine_tuned_task(cli, small_pickle, tmp_path):
    jobs = []
    for number, task in enumerate(toy_tasks.SLOW_TEST_TASKS):
        model, exported = (
            tuned(tmp_path / str(number), small_pickle, *task),
            f"{tmp_path}/{number}.pkl",
        )
        cli("export", "--weights", model, "--output", exported).ok()
        seqs, labels = toy_tasks.labelled(*task, 20, seed=5, longest=200)
        if task == ("binary", False):
            labels = [int(label == "yes") for label in labels]
        jobs.append({"model": exported, "seqs": seqs, "labels": labels})
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    run_official(OFFICIAL_SIDE / "serve_exported.py", tmp_path / "jobs.json").ok()

    for number, task in enumerate(toy_tasks.SLOW_TEST_TASKS):
        official = json.loads((tmp_path / f"{number}.json").read_text())
        model = proteinbert_pytorch.load(tmp_path / str(number) / "model.pt")
        seqs, labels = toy_tasks.labelled(*task, 20, seed=5, longest=200)
        expected = official["outputs"]
        if model.task.per_residue:
            expected = [rows[1 : len(seq) + 1] for rows, seq in zip(expected, seqs, strict=True)]
        found = proteinbert_pytorch.predict(model, seqs, seq_len=256)
        assert_equal_in_fp32(np.vstack(found), np.vstack(expected))

        scores = proteinbert_pytorch.evaluate(model, (seqs, labels))
        assert [row["seq_len"] for row in scores["by_length"]] == [128, 256, "all"]
        for ours, (_, records, score) in zip(scores["by_length"], official["table"], strict=True):
            assert (ours["records"], ours["score"]) == (records, pytest.approx(score, abs=1e-4))
        assert (scores["confusion"] or {}).get("counts") == official["confusion"]
