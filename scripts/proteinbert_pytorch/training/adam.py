"""Adam as Keras computes it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..runtime.device import adam_options

_KERAS_EPSILON = 1e-7


class KerasAdam:
    """Keras adds epsilon before the bias correction, and PyTorch after it. Rescaling epsilon at
    each step makes the two equal.
    """

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._adam = torch.optim.Adam(parameters, **adam_options(parameters[0].device))
        self._adam.param_groups[0]["steps_taken"] = 0

    def step(self, lr: float) -> None:
        group = self._adam.param_groups[0]
        group["steps_taken"] += 1
        correction = math.sqrt(1 - group["betas"][1] ** group["steps_taken"])
        group.update(lr=lr, eps=_KERAS_EPSILON / correction)
        self._adam.step()
        self._adam.zero_grad()

    def state(self) -> dict[str, Any]:
        """On the CPU and free of this device's options, so that a run can resume on another."""
        moments = {
            index: {name: value.cpu() for name, value in entry.items()}
            for index, entry in self._adam.state_dict()["state"].items()
        }
        return {"moments": moments, "steps_taken": self._adam.param_groups[0]["steps_taken"]}

    def restore(self, state: dict[str, Any]) -> None:
        (group,) = self._adam.state_dict()["param_groups"]
        group["steps_taken"] = state["steps_taken"]
        self._adam.load_state_dict({"state": state["moments"], "param_groups": [group]})
