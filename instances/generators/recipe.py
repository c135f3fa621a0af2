"""What a family is asked for, and the random numbers that it may use."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


class Draws:
    """Random draws built on `random()` alone, the one stream that Python promises to keep."""

    def __init__(self, seed: str | int) -> None:
        self._random = random.Random(seed).random

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self._random()

    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""
        return low + int(self._random() * (high - low + 1))

    def choice(self, items: Sequence[Item]) -> Item:
        return items[self.integer(0, len(items) - 1)]

    def shuffled(self, items: Sequence[Item]) -> list[Item]:
        return sorted(items, key=lambda _: self._random())

    def heavy_tailed(self, low: float, high: float) -> float:
        """A Pareto law of index 1, cut at `high`."""
        return 1 / self.uniform(1 / high, 1 / low)


@dataclass(frozen=True)
class Recipe:
    jobs: int
    nodes: int
    heterogeneity: float
    load: float
    draws: Draws

    def blend(self, plain: float, varied: float) -> float:
        """`plain` at heterogeneity 0, and `varied` at 1."""
        return plain + (varied - plain) * self.heterogeneity
