"""Training, step for step against the official package."""

import json
import random

import pytest
import torch

import toy_tasks
from helpers import OFFICIAL_SIDE, run_official
from proteinbert_pytorch.finetune import train_and_score
from proteinbert_pytorch.parity.port import Port
from proteinbert_pytorch.runtime.fast_cpu import swap
from proteinbert_pytorch.training.loop import Trainer
from proteinbert_pytorch.training.recipe import Stage

pytestmark = pytest.mark.tensorflow


def wandering_losses(seed):
    """With ties, gains on both sides of the plateau rule's threshold, and setbacks."""
    draw, losses = random.Random(seed), [1.0]
    for _ in range(9):
        losses.append(losses[-1] - draw.choice([0.1, 0.1, 1.3e-4, 7e-5, 7e-5, 0, -0.03]))
    return losses, draw.choice([1e-2, 1e-4, 1e-5])


SCHEDULES = [wandering_losses(seed) for seed in range(40)]


@pytest.fixture(scope="module")
def official(small_pickle):
    return (
        run_official(OFFICIAL_SIDE / "lockstep.py", small_pickle, json.dumps(SCHEDULES)).ok().json
    )


@pytest.mark.parametrize("task", toy_tasks.OFFICIAL_TASKS, ids=str)
def test_every_stages_losses(official, small_pickle, task, monkeypatch):
    monkeypatch.setattr(swap, "SMALLEST_BATCH", 0)  # full-size batches take the fast layers
    expected, steps, epochs = official["runs"][toy_tasks.OFFICIAL_TASKS.index(task)], [], []
    scores = train_and_score(
        Port(small_pickle, "cpu"),
        toy_tasks.splits(*task),
        toy_tasks.LOCKSTEP,
        lambda stage, loss: steps.append([stage.name, loss]),
        epochs.append,
    )
    assert all([name for name, _ in steps].count(stage) >= 30 for stage in ("head", "all", "long"))
    for ours, theirs in zip(steps + epochs, expected["steps"] + expected["epochs"], strict=True):
        assert ours[0] == theirs[0] and list(ours[1:]) == pytest.approx(theirs[1:], rel=1e-3)
    assert scores["score"] == pytest.approx(expected["score"], abs=0.005)


class Scripted:
    """Gives the listed validation losses, and writes the epoch's number into the weight."""

    def __init__(self, model, losses):
        self.model, self.script = model, enumerate(losses, start=1)

    def training_batches(self, random=None):
        return [[0]]

    validation_batches = training_batches

    def losses(self, indices, *, training):
        if training:
            yield self.model.weight.sum()
        else:
            epoch, loss = next(self.script)
            self.model.weight.fill_(epoch)
            yield torch.tensor(loss, dtype=torch.float64)


def test_cuts_stops_and_restored_weights(official):
    outcomes = official["schedules"]
    assert {len(outcome["rates"]) == 10 for outcome in outcomes} == {True, False}
    for (losses, lr), expected in zip(SCHEDULES, outcomes, strict=True):
        model = torch.nn.Linear(1, 1, bias=False)
        objective, stage = Scripted(model, losses), Stage("all", False, lr, 8, 1, len(losses))
        epochs = list(Trainer(model, [stage], lambda _, found=objective: found, seed=0).epochs())
        assert [epoch.lr for epoch in epochs] == pytest.approx(expected["rates"], rel=1e-6)
        assert model.weight.item() == expected["kept"]
