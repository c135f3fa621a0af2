"""`milp` with the exact-subset argument first, solved by the MILP itself and not by CP-SAT."""

from functools import partial

from gpubalance.instances.arrays import Arrays
from gpubalance.models.bounds.energy import solve_energy
from gpubalance.models.bounds.subset import prove_by_subsets
from gpubalance.models.milp import search as milp
from gpubalance.models.milp.running import HIGHS
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent

_SIZES = (5, 6, 7, 8, 9, 10)


def search(
    arrays: Arrays, goal: Goal, budget: Budget, incumbent: Incumbent, solver: str = HIGHS
) -> None:
    """A cold run, which has no bounds to begin with, gets the whole model alone."""
    if incumbent.bounds and goal.objectives[0] == MAKESPAN and not incumbent.settled(MAKESPAN):
        energy, minimise = (
            solve_energy(arrays, budget.share(0.1)),
            partial(milp.minimise, solver=solver),
        )
        prove_by_subsets(incumbent, energy, budget.share(0.5), minimise, _SIZES)
    milp.search(arrays, goal, budget, incumbent, solver)
