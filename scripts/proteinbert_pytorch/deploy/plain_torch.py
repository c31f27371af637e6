"""Which of PyPI's torch builds suits a machine without Ascend, from stacks.json."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import ProteinBertError
from .nvidia import Card
from .stacks import TABLE, numbers


@dataclass(frozen=True)
class Build:
    torch: str
    arch: str
    newest_python: str
    glibc: str
    cuda: str | None = None
    driver: int = 0  # the oldest
    oldest_card: str = ""  # compute capabilities
    newest_card: str = ""

    def runs(self, card: Card) -> bool:
        """What is unknown about a card passes here. The self-check on it has the last word."""
        if not self.cuda or (card.driver and numbers(card.driver)[0] < self.driver):
            return False
        return not card.capability or (
            numbers(self.oldest_card) <= numbers(card.capability) <= numbers(self.newest_card)
        )

    @property
    def needs(self) -> str:
        if not self.cuda:
            return f"torch {self.torch} has no CUDA"
        return (
            f"torch {self.torch} (CUDA {self.cuda}) needs driver {self.driver} or later, and "
            f"compute capability {self.oldest_card} to {self.newest_card}"
        )


BUILDS = [Build(**row) for row in TABLE["plain_builds"]]


def builds_for(arch: str, glibc: str) -> list[Build]:
    """Newest first. A machine that the table does not cover, such as a Mac, gets the newest."""
    listed = [build for build in BUILDS if build.arch == arch]
    if not listed or not glibc:
        return listed or BUILDS[:1]
    if fitting := [build for build in listed if numbers(build.glibc) <= numbers(glibc)]:
        return fitting
    raise ProteinBertError(f"torch needs glibc {listed[-1].glibc} or later, not {glibc}")


def build_for_cards(builds: Sequence[Build], cards: Sequence[Card]) -> Build | None:
    """The first that runs every card or, failing that, the newest card, which CUDA uses first."""
    newest = sorted(cards, key=lambda card: numbers(card.capability or ""))[-1:]
    for wanted in (cards, newest):
        for build in builds:
            if all(map(build.runs, wanted)):
                return build
    return None
