"""Capacities over time, at magnitudes that CP-SAT can bear.

Where capacity × time is too large, the amounts are coarsened, and a solution may overfill the true
capacity. The jobs that do are then forbidden to run all at once, and the model is solved again.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from gpubalance.models.trust import CPSAT_PRODUCT, coarse_amounts


class Run(NamedTuple):
    """An optional interval, and its parts."""

    interval: cp_model.IntervalVar
    start: cp_model.IntVar
    duration: int
    present: cp_model.IntVar


class Cumulatives:
    def __init__(self, model: cp_model.CpModel, horizon: int) -> None:
        self._model, self._horizon = model, horizon
        self._coarsened: list[tuple[list[Run], list[int], int]] = []

    def add(self, runs: list[Run], amounts: list[int], capacity: int) -> None:
        if sum(amounts) <= capacity:
            return
        most = max(1, CPSAT_PRODUCT // (self._horizon + sum(run.duration for run in runs)))
        coarse, limit = coarse_amounts(amounts, capacity, most)
        self._model.add_cumulative([run.interval for run in runs], coarse, limit)
        if limit == most:
            self._coarsened.append((runs, amounts, capacity))

    def overfills(self, solution: np.ndarray) -> list[list[Run]]:
        """Sets that run together in the solution, though they do not fit."""
        return [found for pool in self._coarsened for found in _overfills(*pool, solution)]

    def forbid_overfills(self, solution: np.ndarray) -> bool:
        """False if the solution has none."""
        found = self.overfills(solution)
        for runs in found:
            intervals = [run.interval for run in runs]
            self._model.add_cumulative(intervals, [1] * len(runs), len(runs) - 1)
        return bool(found)


def _overfills(
    runs: list[Run], amounts: list[int], capacity: int, solution: np.ndarray
) -> Iterator[list[Run]]:
    here = [i for i, run in enumerate(runs) if solution[run.present.index]]
    start = {i: solution[runs[i].start.index] for i in here}
    for moment in set(start.values()):
        running = [i for i in here if start[i] <= moment < start[i] + runs[i].duration]
        running.sort(key=lambda i: -amounts[i])
        total = 0
        for count, i in enumerate(running, 1):
            total += amounts[i]
            if total > capacity:
                yield [runs[j] for j in running[:count]]
                break
