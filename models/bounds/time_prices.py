"""The argument for flow from prices that vary over time, kept in the store stage by stage."""

import math
from concurrent.futures import ThreadPoolExecutor

from gpubalance.instances.arrays import Arrays
from gpubalance.models.bounds.busy_time import least_stays
from gpubalance.models.bounds.energy import energy_in
from gpubalance.models.bounds.price_search import PriceSearch, TimePrices
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, MAKESPAN
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.store import Store

_MOST_EDGES = 300_000
_STEPS_PER_ITERATION = 50_000  # a step is one start priced


def prove(incumbent: Incumbent, budget: Budget) -> None:
    """The search goes on from where the store has it."""
    arrays, store, cap = incumbent.arrays, incumbent.store, incumbent.caps(FLOW).get(MAKESPAN)
    horizon, most_steps = (
        _horizon(arrays, cap),
        (budget.iterations or math.inf) * _STEPS_PER_ITERATION,
    )
    is_modest = arrays.eligible.sum() <= _MOST_EDGES
    if not (arrays.resources and is_modest and (arrays.release + arrays.fastest <= horizon).all()):
        return
    caps = {MAKESPAN: cap} if cap is not None and horizon < arrays.serial_horizon else {}
    with ThreadPoolExecutor(budget.workers) as pool:
        search = PriceSearch(arrays, horizon, pool)
        found = prices_in(store, cap) or search.first(least_stays(arrays, energy_in(store)))
        while True:
            store.lps[TimePrices, horizon] = found
            # Under a cap that no schedule meets, the bound grows without end.
            ticks = min(max(found.answer.bound, 0.0), horizon)
            incumbent.prove(Bound(FLOW, ticks * arrays.tick_length, "prices over time", caps))
            is_over = found.is_final or ticks == horizon or incumbent.settled(FLOW)
            if is_over or search.steps > most_steps or budget.spent:
                return
            found = search.next_stage(found, budget)


def prices_in(store: Store, cap: float | None) -> TimePrices | None:
    return store.lps.get((TimePrices, _horizon(store.arrays, cap)))


def _horizon(arrays: Arrays, cap: float | None) -> int:
    """Idle time only adds flow, so some best schedule ends by the serial horizon."""
    return arrays.serial_horizon if cap is None else min(arrays.ticks(cap), arrays.serial_horizon)
