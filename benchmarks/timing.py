"""Fair timing on a noisy machine: contenders take turns, and medians come with their spread."""

import statistics
import timeit
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F

from workloads import CONFIG


def alternate(runs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each run's seconds. The order is reversed every other round."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:
            seconds[name].append(runs[name]())
    return seconds


def spread(values: list[float]) -> dict[str, float]:
    summary = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: float(f"{value:.3g}") for name, value in summary.items()}


@torch.no_grad()
def best_convolution_gflops() -> float:
    """The model's narrow convolution alone, at its best batch size."""
    width, taps = CONFIG.d_seq, CONFIG.kernel_size
    kernel = torch.randn(width, width, 1, taps).contiguous(memory_format=torch.channels_last)

    def rate(rows: int) -> float:
        image = torch.randn(rows, 1, 512, width).permute(0, 3, 1, 2)
        timer = timeit.Timer(lambda: F.conv2d(image, kernel, padding="same"))
        return 2 * kernel.numel() * rows * 512 / min(timer.repeat(30, number=1)) / 1e9

    return max(map(rate, (4, 8, 16, 32)))
