import numpy as np
import pytest
from matplotlib.figure import Figure

from helpers import SMALL, protein, write_fasta
from proteinbert_pytorch.weights.export import write_official
from proteinbert_pytorch.weights.seeded import seeded_weights

RECORDS = {"cost$\\bad{$": protein(12), "long": protein(530), "one": "M"}


@pytest.fixture
def attention(cli, small_pickle, tmp_path):
    def call(*options, weights=small_pickle):
        fasta, output = write_fasta(tmp_path / "in.fasta", RECORDS), tmp_path / "a.npz"
        return cli("attention", fasta, "--weights", weights, "--output", output, *options)

    return call


def test_each_head_sums_to_one_over_its_records_own_positions(attention, tmp_path):
    attention().ok()
    saved = np.load(tmp_path / "a.npz")
    assert saved["attention"].shape == (3, 2, 3, 1024)
    for heads, seq_len in zip(saved["attention"], saved["seq_len"], strict=True):
        np.testing.assert_allclose(heads[..., :seq_len].sum(axis=-1), 1, rtol=1e-5)


def test_the_change_is_the_model_less_the_baseline(attention, tmp_path):
    write_official(seeded_weights(SMALL, seed=2), tmp_path / "before.pkl")
    maps = []
    for options in ({}, {"weights": tmp_path / "before.pkl"}):
        attention(**options).ok()
        maps.append(np.load(tmp_path / "a.npz")["attention"])
    attention("--baseline", tmp_path / "before.pkl", "--plot", tmp_path / "a.png").ok()
    np.testing.assert_array_equal(np.load(tmp_path / "a.npz")["change"], maps[0] - maps[1])
    attention("--baseline", "seeded").refused("another size")


@pytest.mark.parametrize("index", range(3))
def test_the_picture_puts_each_residue_under_its_own_column(
    attention, tmp_path, monkeypatch, index
):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k)))
    name, seq = list(RECORDS.items())[index]
    attention("--plot", tmp_path / "a.png", "--plot-id", name).ok()
    panels = [axes for axes in figures[0].axes if axes.images]
    letters = [label.get_text()[0] for axes in panels for label in axes.get_xticklabels()]
    drawn = np.hstack([axes.images[0].get_array() for axes in panels])
    assert "".join(letters) == seq and name in figures[0].get_suptitle()
    heads = np.load(tmp_path / "a.npz")["attention"][index].reshape(6, -1)
    np.testing.assert_array_equal(drawn, heads[:, 1 : len(seq) + 1])


def test_an_unknown_plot_id(attention, tmp_path):
    attention("--plot", tmp_path / "a.png", "--plot-id", "absent").refused("no record has the id")
