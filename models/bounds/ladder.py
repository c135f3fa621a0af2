"""Climb from cheap arguments to dear ones, while time remains and the objective is open."""

from gpubalance.models.bounds import configurations
from gpubalance.models.bounds.assignment import prove_by_assignment
from gpubalance.models.bounds.deadlines import deadline_bound
from gpubalance.models.bounds.energy import Energy
from gpubalance.models.bounds.linear import prove_by_prices
from gpubalance.models.bounds.subset import prove_by_subsets
from gpubalance.models.cpsat.search import minimise
from gpubalance.schedules.bound import strongest
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, MAKESPAN
from gpubalance.schedules.incumbent import Incumbent

_SUBSET_SIZES = (6, 11, 16, 22, 30, 42, 60, 90, 140, 220)


def climb(objective: str, incumbent: Incumbent, energy: Energy, budget: Budget) -> None:
    """The rungs above the energy LP, short of the exact model of the whole instance."""
    arrays = incumbent.arrays

    def is_open() -> bool:
        return not (budget.spent or incumbent.settled(objective))

    prove_by_prices(objective, incumbent, energy, budget.share(0.5))
    if objective == MAKESPAN and is_open() and (known := strongest(incumbent.bounds, MAKESPAN, {})):
        incumbent.prove(deadline_bound(arrays, arrays.ticks(known.value), budget.share(0.2)))
        if configurations.suits(arrays) and is_open():
            incumbent.prove(
                configurations.configuration_bound(
                    arrays, arrays.ticks(known.value), budget.share(0.8)
                )
            )
    if objective == MAKESPAN and is_open():
        prove_by_subsets(incumbent, energy, budget.share(0.5), minimise, _SUBSET_SIZES)
    if objective != FLOW and is_open():
        prove_by_assignment(objective, incumbent, budget)
