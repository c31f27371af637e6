"""The names in references/python-api.md, used as a new user would."""

import doctest
import inspect
import re
import shutil
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import proteinbert_pytorch as pb
import toy_tasks
from helpers import EXAMPLE, ROOT, assert_equal_in_fp32, protein, run, write_fasta
from proteinbert_pytorch.convert_weights import convert_tf_to_pytorch
from proteinbert_pytorch.finetune import finetune
from proteinbert_pytorch.pretrain import pretrain

SEQS = [protein(n, n) for n in (9, 30, 17, 22)]
TOKENS = torch.from_numpy(pb.tokenize_seqs(SEQS, 32)).long()


@pytest.fixture
def tuned(small_model):
    return pb.add_head(small_model, "binary", ["no", "yes"], seq_len=64)


def test_every_public_name_is_on_the_page_and_its_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, tmp_path)
    model = pb.load("seeded")
    tuned = pb.add_head(model, "binary", ["no", "yes"])
    others = [tuned.logits, model.embeddings, finetune, pretrain, convert_tf_to_pytorch]
    scope = {"pb": pb, "torch": torch, "model": model, "tuned": tuned}
    scope |= {function.__name__: function for function in others}
    page = (ROOT / "references" / "python-api.md").read_text()
    for thing in [*(getattr(pb, name) for name in pb.__all__), *others]:
        text, name = inspect.getdoc(thing), thing.__name__
        assert re.search(rf"\b{name}\b", page), name
        if not (inspect.isclass(thing) and issubclass(thing, Exception)):
            arguments = inspect.signature(thing).parameters
            assert [a for a in arguments if not re.search(rf"^ +\**{a}: ", text, re.M)] == [], name
            assert inspect.isclass(thing) or "Returns:" in text
        test = doctest.DocTestParser().get_doctest(text, dict(scope), name, None, None)
        with warnings.catch_warnings():
            failed, attempted = doctest.DocTestRunner().run(test)
        assert attempted and not failed, name


def test_the_version(cli):
    assert cli("--version").ok().out == f"proteinbert {pb.__version__}\n"


def test_the_model_file_runs_when_it_is_copied(tmp_path):
    (tmp_path / "mine" / "spec").mkdir(parents=True)
    for name in ("model.py", "errors.py", "spec/architecture.py"):
        shutil.copy(ROOT / "scripts" / "proteinbert_pytorch" / name, tmp_path / "mine" / name)
    program = """import sys, torch
from mine.model import ModelConfig, ProteinBERT
print(ProteinBERT(ModelConfig(n_annotations=3))(torch.arange(9)[None], seq_len=300)[0].shape)
import proteinbert_pytorch.model
print([name for name in sys.modules if "pytorch.deploy" in name or "pytorch.runtime." in name])"""
    printed = run(sys.executable, "-c", program, cwd=tmp_path).ok().out
    by_the_package = ["proteinbert_pytorch.runtime.host"]  # so that torch imports without CANN
    assert printed.splitlines() == ["torch.Size([1, 300, 26])", str(by_the_package)]


CONTAINERS = {
    "tuple": tuple,
    "array": np.array,
    "column": lambda values: np.array(values, object)[:, None],
    "series": lambda values: pd.Series(values, index=[7, 7, "x", 0]),
    "frame": lambda values: pd.DataFrame({"anything": values}, index=[3, 2, 1, 0]),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_containers_work_alike(tuned, container):
    for function in (pb.embed, pb.predict, pb.attention):
        np.testing.assert_array_equal(function(tuned, container(SEQS)), function(tuned, SEQS))
    # These labels follow the model's own ranking, so the AUC is 1.
    found = pb.predict(tuned, SEQS)[:, 0]
    labels = np.where(found > np.median(found), "yes", "no").tolist()
    assert pb.evaluate(tuned, container(SEQS), container(labels))["score"] == 1
    assert pb.evaluate(tuned, [container(SEQS), container(labels)])["score"] == 1
    variants = ["M1A", "K2R", "WT", "V3I"]
    rows = pb.scan_mutations(tuned, "MKV", container(variants))
    assert [row["variant"] for row in rows] == variants


def test_a_frames_columns_are_found_or_named(tuned):
    frame = pd.DataFrame({"id": range(4), "heavy": SEQS, "binds": ["no", "yes"] * 2})
    with pytest.raises(pb.ProteinBertError, match="seq_column"):
        pb.embed(tuned, frame)
    usual = frame.rename(columns={"heavy": "Sequence", "binds": "label"})
    np.testing.assert_array_equal(
        pb.embed(tuned, usual), pb.embed(tuned, frame, seq_column="heavy")
    )
    named = pb.evaluate(tuned, frame, seq_column="heavy", label_column="binds")
    assert named == pb.evaluate(tuned, usual) == pb.evaluate(tuned, SEQS, frame["binds"])
    with pytest.raises(pb.ProteinBertError, match="a pair"):
        pb.evaluate(tuned, SEQS)


@pytest.mark.parametrize("per_residue", [False, True])
def test_logits_are_what_predict_turns_into_probabilities(small_model, per_residue):
    model = pb.add_head(small_model, "categorical", "abc", per_residue=per_residue, seq_len=64)
    logits = model.logits(TOKENS, seq_len=64)
    assert torch.equal(model.logits(TOKENS), logits)
    for seq, row, expected in zip(SEQS, logits.softmax(-1), pb.predict(model, SEQS), strict=True):
        assert_equal_in_fp32(
            row[1 : len(seq) + 1].detach() if per_residue else row.detach(), expected
        )
    assert torch.equal(model(TOKENS)[1], small_model(TOKENS)[1])


def test_attention_and_scans_equal_the_commands(cli, tuned, tmp_path):
    pb.save(tuned, tmp_path / "m.pt")
    given = write_fasta(tmp_path / "in.fasta", {"p": "MKVL"}), "--weights", tmp_path / "m.pt"
    cli("attention", *given, "--output", tmp_path / "a.npz").ok()
    assert_equal_in_fp32(pb.attention(tuned, ["MKVL"]), np.load(tmp_path / "a.npz")["attention"])
    cli("scan", *given, "--output", tmp_path / "s.csv").ok()
    rows, table = pd.DataFrame(pb.scan_mutations(tuned, "MKVL")), pd.read_csv(tmp_path / "s.csv")
    pd.testing.assert_frame_equal(rows, table.drop(columns="id"), atol=1e-6)


def trained(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model.logits(TOKENS).sum().backward()
    optimizer.step()


def own_head(model):
    layers = (
        nn.Dropout(0.3),
        nn.Linear(model.head.in_features, 5),
        nn.BatchNorm1d(5),
        nn.Linear(5, 1),
    )
    model.head = nn.Sequential(*layers)


def extras(model):
    model.adapter = nn.ModuleDict({"a": nn.Linear(np.int64(3), 2, bias=False)})
    model.temperature = nn.Parameter(torch.tensor(2.0))
    model.register_buffer("seen", torch.tensor([5]))


def other_epsilon(model):
    model.blocks[1].seq_merge1_norm.eps = 0.5


@pytest.mark.parametrize("change", [trained, own_head, extras, other_epsilon, nn.Module.double])
def test_a_changed_model_saves_and_loads_whole(tuned, tmp_path, change):
    change(tuned)
    pb.save(tuned, tmp_path / "m.pt")
    again = pb.load(tmp_path / "m.pt")
    torch.testing.assert_close(again.state_dict(), tuned.state_dict(), rtol=0, atol=0)
    assert repr(again) == repr(tuned) and again.task == tuned.task
    assert dict(again.named_parameters()).keys() == dict(tuned.named_parameters()).keys()
    assert again.origin == "modified from seeded (untrained)"
    if change is not nn.Module.double:
        np.testing.assert_array_equal(pb.predict(again, SEQS), pb.predict(tuned.train(), SEQS))
        assert tuned.training


def test_a_class_of_ones_own_loads_into_a_new_instance(cli, small_pickle, tmp_path):
    class Mine(nn.Module):
        def __init__(self, width=2):
            super().__init__()
            self.network, self.top = pb.load(small_pickle), nn.Linear(24, width)

    mine, path = Mine(), tmp_path / "m.pt"
    pb.save(mine, path)
    with pytest.raises(pb.ProteinBertError, match="into=model"):
        pb.load(path)
    torch.testing.assert_close(pb.load(path, into=Mine()).state_dict(), mine.state_dict())
    with pytest.raises(pb.ProteinBertError, match=r"top.bias: \(2,\) in the file, \(3,\)"):
        pb.load(path, into=Mine(3))
    cli("embed", EXAMPLE, "--weights", path, "--output", tmp_path / "o.h5").refused("of your own")


def test_saving_keeps_an_unchanged_origin_and_warns_of_hooks(small_model, tmp_path):
    small_model.blocks[0].register_forward_hook(lambda *_: None)
    with pytest.warns(pb.ProteinBertWarning, match="not saved: blocks.0"):
        pb.save(small_model, tmp_path / "m.pt")
    assert pb.load(tmp_path / "m.pt").origin == "seeded (untrained)"


def test_the_transformer_in_a_grid_search(small_pickle, small_model):
    seqs, labels = toy_tasks.labelled("binary", False, 60, 1)
    frame = pd.DataFrame({"note": "x", "seq": seqs}, index=range(100, 40, -1))
    steps = pb.EmbeddingTransformer(small_pickle), StandardScaler(), LogisticRegression()
    grid = {"embeddingtransformer__mean_pool": [False, True]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=3, error_score="raise").fit(frame, labels)
    assert search.best_score_ > 0.8 and len(set(search.cv_results_["mean_test_score"])) == 2
    table = pb.EmbeddingTransformer(small_model).set_output(transform="pandas").fit_transform(frame)
    assert table.index.equals(frame.index)
    np.testing.assert_array_equal(table, pb.embed(small_model, seqs))


def test_the_example_programs(small_pickle, tmp_path):
    printed = {}
    for path in (ROOT / "examples").glob("*.py"):
        assert set(re.findall(r"\bpb\.(\w+)", path.read_text())) <= set(pb.__all__)
        assert "from proteinbert_pytorch" not in path.read_text()
        printed[path.stem] = run(sys.executable, path, small_pickle, cwd=tmp_path).ok().out
    assert float(printed.pop("sklearn_pipeline").split()[-1]) > 0.7
    *epochs, verdict = printed.pop("own_training_loop").splitlines()
    assert float(epochs[-1].split()[-1]) < float(epochs[0].split()[-1])
    assert verdict.endswith("True") and not printed
