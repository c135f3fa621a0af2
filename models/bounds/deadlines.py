"""The energy LP without the placements that are too slow on their own.

Either no job ends after some horizon, and the LP without the edges that would holds; or a job
takes such an edge, and the makespan is at least the earliest end among them.
"""

import math

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.models.bounds.energy import lift_energy, solve_energy
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN

_PROBES = 6


def deadline_bound(arrays: Arrays, known: int, budget: Budget) -> Bound:
    """Bisects over the horizon, from a bound in ticks that is already known."""
    ends = np.unique((arrays.release[:, None] + arrays.duration)[arrays.eligible])
    ends = ends[ends > known]
    for probe in range(_PROBES):
        if not len(ends) or budget.spent:
            break
        # The first probe bars the most. If even that proves nothing, no other can.
        index = len(ends) // 2 if probe else 0
        allowed = arrays.ending_by(int(ends[index]) - 1)
        ticks = lift_energy(arrays, solve_energy(arrays, budget, allowed), budget, allowed).ticks
        known = max(known, math.ceil(min(ticks, ends[index])))
        ends = ends[index + 1 :] if ticks >= ends[index] else ends[:index]
        ends = ends[ends > known]
    return Bound(MAKESPAN, arrays.time(known), "lifted LP with deadlines")
