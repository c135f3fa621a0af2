"""The integer assignment relaxation: whole jobs on single nodes, with energy rows in place of time."""

from gpubalance.models.cpsat.search import minimise
from gpubalance.models.stages import Stage
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.incumbent import Incumbent

_MOST_PAIRS = 6000  # beyond this, whole jobs add nothing to the LP in any time that people wait


def prove_by_assignment(objective: str, incumbent: Incumbent, budget: Budget) -> None:
    arrays = incumbent.arrays
    if (arrays.eligible.sum(axis=0) * arrays.class_size).sum() <= _MOST_PAIRS:
        stage = Stage(arrays, objective, incumbent.caps(objective), incumbent, "integer assignment")
        minimise(stage, budget, relaxed=stage.needs_times)
