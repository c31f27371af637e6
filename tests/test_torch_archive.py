""".pt files are read without torch.load, whose guard has holes in the versions that Ascend has."""

import io
import os
import pickle
import tarfile
import zipfile

import pytest
import torch

import proteinbert_pytorch as pb
from helpers import interrupt_after
from proteinbert_pytorch.weights.torch_archive import read_archive


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.fixture(autouse=True)
def without_torch_load(monkeypatch):
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("torch.load was called"))


def test_every_kind_of_tensor_comes_back_as_it_was_saved(tmp_path):
    base = torch.arange(24).reshape(2, 3, 4)
    kinds = torch.float64, torch.float16, torch.bfloat16, torch.int32, torch.uint8, torch.bool
    tensors = [base.to(kind) for kind in kinds]
    tensors += [base.permute(2, 0, 1)[1:], torch.tensor(2.5), torch.empty(0, 3)]
    layer = torch.nn.Linear(2, 3)
    plain = {"text": "é", 3: (None, 1.5, [True])}
    torch.save([tensors, layer.state_dict(), layer.bias, plain], tmp_path / "a.pt")
    found = read_archive(tmp_path / "a.pt")
    expected = [tensors, dict(layer.state_dict()), layer.bias]
    torch.testing.assert_close(found[:3], expected, rtol=0, atol=0)
    assert found[3] == plain


def test_no_weights_file_or_checkpoint_runs_code(cli, train, tmp_path, monkeypatch):
    trap = MakesFolder(tmp_path / "ran")
    torch.save({"format": "proteinbert-pytorch", "extra": trap}, tmp_path / "zip.pt")
    torch.save(trap, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with tarfile.open(tmp_path / "tar.pt", "w") as archive:  # torch's oldest format
        member = tarfile.TarInfo("storages")
        member.size = len(pickle.dumps(trap))
        archive.addfile(member, io.BytesIO(pickle.dumps(trap)))
    interrupt_after(monkeypatch, 1)
    assert train().status == 130
    for name in ("zip.pt", "old.pt", "tar.pt"):
        with pytest.raises(pb.ProteinBertError, match="cannot use"):
            pb.load(tmp_path / name)
        (tmp_path / name).replace(tmp_path / "run" / "checkpoint.pt")
        cli("finetune", "--output", tmp_path / "run", "--resume").refused("cannot resume from")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("stored", "message"), [(bytes(396), "damaged"), (bytes(10**7), "far more than its size")]
)
def test_a_storage_of_the_wrong_size_is_refused(tmp_path, stored, message):
    torch.save(torch.ones(100), tmp_path / "a.pt")
    with (
        zipfile.ZipFile(tmp_path / "a.pt") as source,
        zipfile.ZipFile(tmp_path / "b.pt", "w", zipfile.ZIP_DEFLATED) as changed,
    ):
        for name in source.namelist():
            changed.writestr(name, stored if name.endswith("data/0") else source.read(name))
    with pytest.raises(pb.ProteinBertError, match=message):
        read_archive(tmp_path / "b.pt")
