import pytest

from proteinbert_pytorch import ProteinBertError
from proteinbert_pytorch.datasets.examples import read_examples
from proteinbert_pytorch.datasets.labels import encode, infer_task
from proteinbert_pytorch.sequences.entries import ReadOptions


@pytest.fixture
def read(tmp_path):
    def call(labels, kind, per_residue=False, skip_invalid=False, **options):
        rows = "".join(f"MKV*\t{label}\n" for label in labels)
        (tmp_path / "t.tsv").write_text(f"seq\tlabel\n{rows}", "utf-8")
        examples = read_examples(tmp_path / "t.tsv")
        task = infer_task(kind, per_residue, [examples], **options)
        data = encode(examples, task, skip_invalid=skip_invalid)
        return list(task.classes), [target.tolist() for target in data.targets]

    return call


@pytest.mark.parametrize(
    ("labels", "kind", "classes", "targets"),
    [
        (["1", "0", "1.0"], "binary", ["0", "1"], [1, 0, 1]),
        (["TRUE", "False", "true"], "binary", ["False", "TRUE"], [1, 0, 1]),
        (["+", "-"], "binary", ["-", "+"], [1, 0]),
        (["-1", "+1"], "binary", ["-1", "+1"], [0, 1]),
        (["toxic", "safe"], "binary", ["safe", "toxic"], [1, 0]),
        (["amp", "non_amp"], "binary", ["non_amp", "amp"], [1, 0]),
        (["2", "10", "NA", "01"], "categorical", ["01", "10", "2", "NA"], [2, 1, 3, 0]),
        (["1.5", "\u22122", "1e-3"], "numeric", [], [1.5, -2, 0.001]),
        (["1,5", "1,250", "-3"], "numeric", [], [1.5, 1.25, -3]),
        (["a; b, c", "", "a"], "multilabel", ["a", "b, c"], [[1, 1], [0, 0], [1, 0]]),
        (["a|b", "b"], "multilabel", ["a", "b"], [[1, 1], [0, 1]]),
    ],
)
def test_a_label_a_protein(read, labels, kind, classes, targets):
    assert read(labels, kind) == (classes, targets)


@pytest.mark.parametrize(
    ("labels", "kind", "targets"),
    [
        (["001", "000"], "binary", [[0, 0, 1], [0, 0, 0]]),
        (["HEC", "H H C"], "categorical", [[2, 1, 0], [2, 2, 0]]),
        (["helix,coil,coil", "[coil, coil, helix]"], "categorical", [[1, 0, 0], [0, 0, 1]]),
        (["0.5 1 -2", "1,2.5,3"], "numeric", [[0.5, 1, -2], [1, 2.5, 3]]),
    ],
)
def test_a_label_a_residue(read, labels, kind, targets):
    assert read(labels, kind, per_residue=True)[1] == targets


def test_the_positive_class_can_be_named(read):
    assert read(["toxic", "safe"], "binary", positive="safe") == (["toxic", "safe"], [0, 1])


@pytest.mark.parametrize(
    ("labels", "kind", "per_residue", "message"),
    [
        (["0", "1", "2"], "binary", False, "'2' is neither '0' nor '1'"),
        (["a", "b", ""], "categorical", False, "no label"),
        (["1", "2", "NaN"], "numeric", False, "'NaN' is not a plain finite number"),
        (["1", "2", "1e99"], "numeric", False, "not a plain finite number"),
        (["1", "2", "1,250"], "numeric", False, "decimals or thousands"),
        (["HHC", "CEC", "HHCC"], "categorical", True, "3 residues, but 4 labels"),
    ],
)
def test_a_bad_label_is_refused_by_row_or_skipped(read, labels, kind, per_residue, message):
    with pytest.raises(ProteinBertError, match=f"row 3, line 4 .*{message}"):
        read(labels, kind, per_residue)
    assert len(read(labels, kind, per_residue, skip_invalid=True)[1]) == 2


def test_one_class_is_refused(read):
    with pytest.raises(ProteinBertError, match="too few classes"):
        read(["1", "1"], "binary")


def test_the_label_column_is_named_or_the_columns_are_listed(tmp_path):
    (tmp_path / "t.csv").write_text('\ufeff,binds,Sequence,note\n0,1,MKV,"a, b"\n', "utf-8")
    with pytest.raises(ProteinBertError, match=r"'binds', 'Sequence', 'note'.*--label-column"):
        read_examples(tmp_path / "t.csv")
    assert (
        read_examples(tmp_path / "t.csv", columns=ReadOptions(label="binds")).rows[0].label == "1"
    )
