"""An exact subset: leaving jobs out never raises the least makespan.

Where a few wide jobs decide the makespan the LP is weak, but those jobs alone are easy to solve.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.models.bounds.energy import Energy
from gpubalance.models.cpsat.size import intervals
from gpubalance.models.stages import Stage
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan

Minimise = Callable[[Stage, Budget], None]
_MOST_INTERVALS = 8000
_SHARE_PER_SUBSET = 0.3


def prove_by_subsets(
    incumbent: Incumbent, energy: Energy, budget: Budget, minimise: Minimise, sizes: Sequence[int]
) -> None:
    """Growing sets of the hardest jobs, by several measures, until each stops being solved."""
    arrays, tried = incumbent.arrays, set()
    growing = [iter(_subsets(arrays, order, sizes)) for order in _orders(arrays, energy)]
    while growing:
        for subsets in list(growing):
            if budget.spent or incumbent.settled(MAKESPAN):
                return
            jobs = next(subsets, None)
            if jobs is not None and jobs.tobytes() in tried:
                continue
            if jobs is None or not _solve(
                incumbent, jobs, budget.share(_SHARE_PER_SUBSET), minimise
            ):
                growing.remove(subsets)
            else:
                tried.add(jobs.tobytes())


def _orders(arrays: Arrays, energy: Energy) -> Iterator[np.ndarray]:
    """Jobs, the hardest first: by priced work, by width, and by gang size."""

    def least(amount: np.ndarray) -> np.ndarray:
        return np.where(arrays.eligible, amount, np.inf).min(axis=1)

    area = least(arrays.width * arrays.duration) * arrays.gang
    if arrays.gang.max() > 1:
        yield np.lexsort((-area, -arrays.gang))
    yield np.argsort(-area, kind="stable")
    yield np.lexsort((-area, -least(arrays.width).round(1)))
    yield np.lexsort((-area, -least(energy.rates(arrays) * arrays.duration) * arrays.gang))


def _subsets(arrays: Arrays, order: np.ndarray, sizes: Sequence[int]) -> Iterator[np.ndarray]:
    largest_gangs = int((arrays.gang[order] == arrays.gang.max()).cumprod().sum())
    for size in sorted({*sizes, min(largest_gangs, max(sizes))}):
        jobs = np.sort(order[:size])
        if 1 < size < arrays.jobs and intervals(arrays.of_jobs(jobs)) <= _MOST_INTERVALS:
            yield jobs


def _solve(incumbent: Incumbent, jobs: np.ndarray, budget: Budget, minimise: Minimise) -> bool:
    """Raise the bound with these jobs alone. False if they were not solved in time."""
    arrays, argument = incumbent.arrays, f"exact subset of {len(jobs)} jobs"

    def hand_on(finding: Plan | Bound) -> None:
        if isinstance(finding, Bound):
            incumbent.prove(finding)

    # The subset's makespan only matters above the known bound, so its search may stop there.
    part = Incumbent(arrays.of_jobs(jobs), Goal((MAKESPAN,)), hand_on)
    part.bounds = [b for b in incumbent.bounds if b.objective == MAKESPAN and not b.caps]
    if incumbent.plan:
        slots = np.isin(arrays.slot_job, jobs)
        start, node, devices = incumbent.plan
        part.offer(Plan(start[jobs], node[slots], devices[slots]))
    if not part.settled(MAKESPAN):
        minimise(Stage(part.arrays, MAKESPAN, {}, part, argument), budget)
    return part.settled(MAKESPAN)
