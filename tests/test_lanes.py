"""Two batches at once, against one after the other."""

import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import proteinbert_pytorch as proteinbert
import toy_tasks
from helpers import assert_equal_in_fp32, protein
from proteinbert_pytorch.finetune import prepare
from proteinbert_pytorch.runtime.fast_cpu import lanes
from proteinbert_pytorch.training import supervised
from proteinbert_pytorch.training.recipe import Recipe

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="they are for x86 only")


def test_lanes_run_together_on_half_the_threads_and_leave_the_count_alone(use_threads):
    use_threads(4)
    both_started = threading.Barrier(2, timeout=60)

    def work(item):
        both_started.wait()
        return item, torch.get_num_threads()

    found = lanes.run(work, "abcd", lanes.count(torch.device("cpu")))
    assert list(found) == [(item, 2) for item in "abcd"]
    with ThreadPoolExecutor() as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 4


def test_an_error_in_a_lane_reaches_the_caller(use_threads):
    use_threads(2)
    with pytest.raises(ZeroDivisionError):
        list(lanes.run(lambda n: 1 / n, [1, 0, 2], 2))


def test_embeddings_are_those_of_one_thread(small_model, use_threads):
    seqs = [protein(n, n) for n in (*range(1, 700, 9), 2000)]
    found = {}
    for n_threads in (1, 2):
        use_threads(n_threads)
        found[n_threads] = proteinbert.embed(small_model, seqs, layer="all", batch_tokens=1500)
    assert_equal_in_fp32(found[2], found[1])


def test_training_repeats_exactly_and_follows_one_thread(small_weights, use_threads, monkeypatch):
    monkeypatch.setattr(supervised, "default_token_budget", lambda device: 400)  # many parts a step
    splits, recipe = toy_tasks.splits("binary", False), Recipe(seq_len=128, max_epochs=1)

    def train(n_threads):
        use_threads(n_threads)
        model, trainer = prepare(small_weights, splits, recipe, torch.device("cpu"))
        losses = np.array([epoch[-2:] for epoch in trainer.epochs()])
        return losses, model.state_dict()

    (losses, state), (_, again), (alone, _) = train(2), train(2), train(1)
    torch.testing.assert_close(again, state, rtol=0, atol=0)
    np.testing.assert_allclose(losses, alone, rtol=1e-4)
