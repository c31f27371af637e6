from functools import partial

import pytest
import torch.nn.functional as F

from proteinbert_pytorch import model


def test_passes_and_says_the_weights_are_untrained(cli):
    result = cli("selfcheck").ok()
    assert result.json["passed"] and result.json["failed"] == []
    assert "UNTRAINED" in result.err


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("exact_gelu", partial(F.gelu, approximate="tanh")),
        ("exact_gelu", lambda x: x * float("nan")),
        ("LAYER_NORM_EPSILON", 1e-5),
    ],
)
def test_fails_on_a_wrong_port(cli, monkeypatch, name, fault):
    monkeypatch.setattr(model, name, fault)
    result = cli("selfcheck")
    assert result.status == 1 and not result.json["passed"]


def test_refuses_weights_that_the_recording_is_not_of(cli, small_pickle):
    cli("selfcheck", "--weights", small_pickle).refused("recording is of other weights")


def test_refuses_a_file_that_is_no_recording(cli, small_pickle):
    cli("selfcheck", "--expected", small_pickle).refused("not a whole file")
