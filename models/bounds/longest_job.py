"""No job ends before its release plus its fastest duration."""

from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN
from gpubalance.schedules.incumbent import Incumbent


def prove(incumbent: Incumbent, budget: Budget) -> None:
    arrays = incumbent.arrays
    end = (arrays.release + arrays.fastest).max()
    incumbent.prove(Bound(MAKESPAN, arrays.time(end), "longest job"))
