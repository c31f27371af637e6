import pytest

from helpers import protein, write_fasta
from proteinbert_pytorch.embedding.embedder import Embedder


@pytest.fixture
def embed(cli, small_pickle, tmp_path, monkeypatch):
    """Returns the result, and how many proteins were computed."""
    fasta = write_fasta(tmp_path / "in.fasta", {f"p{n}": protein(19, n) for n in range(120)})
    run_batch = Embedder._run

    def call(name, *options, stop_after=None):
        computed = []

        def counting(embedder, batch):
            if len(computed) == stop_after:
                raise KeyboardInterrupt
            computed.extend(batch.seqs)
            return run_batch(embedder, batch)

        monkeypatch.setattr(Embedder, "_run", counting)
        chosen = ["--weights", small_pickle, "--batch-tokens", 100, "--per-residue", *options]
        return cli("embed", fasta, *chosen, "--output", tmp_path / name), len(computed)

    return call


@pytest.mark.parametrize(
    ("damage", "n_lost"),
    [(lambda data: data, 0), (lambda data: data[:-7], 1), (lambda data: data[:-99] + bytes(99), 1)],
)
def test_it_goes_on_from_the_last_whole_record(embed, cli, tmp_path, damage, n_lost):
    embed("whole.h5")[0].ok()
    stopped, _ = embed("out.h5", stop_after=100)
    assert stopped.status == 130 and "96 records are kept" in stopped.err
    assert not (tmp_path / "out.h5").exists()
    unfinished = tmp_path / "out.h5.unfinished"
    unfinished.write_bytes(damage(unfinished.read_bytes()))
    assert embed("out.h5")[1] == 120 - 96 + n_lost
    cli("compare", tmp_path / "whole.h5", tmp_path / "out.h5").ok()
    assert not unfinished.exists()


def test_other_settings_are_refused_and_force_keeps_the_old_run_until_the_end(embed, tmp_path):
    embed("out.h5", stop_after=100)
    kept = (tmp_path / "out.h5.unfinished").read_bytes()
    embed("out.h5", "--seq-len", 600)[0].refused("--seq-len was auto, not 600", "--force")
    assert embed("out.h5", "--seq-len", 600, "--force", stop_after=100)[0].status == 130
    assert (tmp_path / "out.h5.unfinished").read_bytes() == kept
    result, n_computed = embed("out.h5", "--seq-len", 600)
    assert result.ok() and n_computed == 120 - 96
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.fasta", "out.h5"]
