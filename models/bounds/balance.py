"""The energy LP for imbalance: a class's mean load lies between the least and the greatest."""

import math
from functools import partial

from gpubalance.instances.arrays import Arrays
from gpubalance.models.bounds.energy import Energy, energy_in
from gpubalance.models.bounds.price_lp import CAPPED, Row, spread
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN
from gpubalance.schedules.incumbent import Incumbent


def prove(incumbent: Incumbent, budget: Budget) -> None:
    store, cap = incumbent.store, incumbent.caps(IMBALANCE).get(MAKESPAN)
    solve = partial(_bound, store.arrays, budget, cap, energy_in(store))
    incumbent.prove(store.once(("balance", cap), budget, solve))


def _bound(arrays: Arrays, budget: Budget, max_makespan: float | None, energy: Energy) -> Bound:
    """Under a cap, the rows of `energy` must fit within it as well."""
    caps = {} if max_makespan is None else {MAKESPAN: max_makespan}
    if not arrays.resources:
        return Bound(IMBALANCE, 0.0, "balance LP")
    rows, allowed = _load_rows(arrays), arrays.eligible
    if max_makespan is not None:
        horizon = arrays.ticks(max_makespan)
        allowed = arrays.ending_by(horizon)
        rows += [
            Row(row.node_class, row.work / horizon, row.offset / horizon - 1, CAPPED)
            for row in (energy.rows if horizon else ())
        ]
    value = spread(arrays, allowed, rows, budget, weights=[1.0] * (2 * arrays.resources)).bound
    return Bound(IMBALANCE, max(value, 0.0) if value < math.inf else value, "balance LP", caps)


def _load_rows(arrays: Arrays) -> list[Row]:
    """Group 2r is the greatest load in resource r, and group 2r + 1 is minus the least."""
    rows = []
    for c, r in zip(*arrays.capacity.nonzero(), strict=True):
        rate = arrays.imbalance_rate[c, r] / arrays.class_size[c]
        work = rate * arrays.duration[:, c] * arrays.demand[:, r]
        rows += [Row(c, work, group=2 * r), Row(c, -work, group=2 * r + 1)]
    return rows
