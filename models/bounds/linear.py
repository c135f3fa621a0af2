"""The bounds that need no search, for any objective. Heuristics use these to stop early."""

from gpubalance.models.bounds.balance import balance_bound
from gpubalance.models.bounds.busy_time import busy_time_bound, fastest_runs_bound
from gpubalance.models.bounds.energy import Energy, lift_energy, solve_energy
from gpubalance.models.bounds.longest_job import longest_job_bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN
from gpubalance.schedules.incumbent import Incumbent


def prove_by_energy(incumbent: Incumbent, budget: Budget) -> Energy:
    """The makespan bounds, the simplest first so that it wins a tie."""
    arrays = incumbent.arrays
    incumbent.prove(longest_job_bound(arrays))
    energy = solve_energy(arrays, budget)
    incumbent.prove(energy.bound(arrays))
    energy = lift_energy(arrays, energy, budget)
    incumbent.prove(energy.bound(arrays))
    return energy


def prove_by_prices(objective: str, incumbent: Incumbent, energy: Energy, budget: Budget) -> None:
    """The bound on imbalance or flow, under the objective's cap on makespan."""
    arrays = incumbent.arrays
    if objective == IMBALANCE:
        incumbent.prove(
            balance_bound(arrays, budget, incumbent.caps(objective).get(MAKESPAN), energy)
        )
    elif objective == FLOW:
        incumbent.prove(fastest_runs_bound(arrays))
        incumbent.prove(busy_time_bound(arrays, energy))
