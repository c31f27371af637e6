"""Checks that the installed torch can run this machine's NVIDIA cards."""

import platform

from ..nvidia import Card
from ..plain_torch import BUILDS, build_for_cards
from ..stacks import numbers
from .checks import OK, PROBLEM, Check, cuda_of_torch, installed_version

_SET_UP = "run `bash setup.sh`, which picks a torch for this card and driver, or use --device cpu"


def check_nvidia(cards: list[Card]) -> Check:
    found = ", ".join(dict.fromkeys(map(str, cards)))
    torch, cuda = installed_version("torch"), cuda_of_torch()
    if not cuda:
        lack = f"torch {torch} has no CUDA" if torch else "torch is not installed"
        return Check("NVIDIA", PROBLEM, f"{found}, but {lack}", _SET_UP)
    # Another build may hold code for other cards, but one major CUDA version needs one driver.
    same = [b for b in BUILDS if (b.torch, b.cuda, b.arch) == (torch, cuda, platform.machine())]
    if same and not build_for_cards(same, cards):
        return Check("NVIDIA", PROBLEM, f"{found}, but {same[0].needs}", _SET_UP)
    drivers = [b.driver for b in BUILDS if numbers(b.cuda or "", 1) == numbers(cuda, 1)]
    if drivers and cards[0].driver and numbers(cards[0].driver)[0] < drivers[0]:
        detail = f"{found}, but torch {torch} (CUDA {cuda}) needs driver {drivers[0]} or later"
        return Check("NVIDIA", PROBLEM, detail, _SET_UP)
    return Check("NVIDIA", OK, f"{found}, with torch {torch} for CUDA {cuda}")
