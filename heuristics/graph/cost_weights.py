"""The weights of the search's cost, for one objective at one point of an annealing cycle.

Costs are in ticks of an average node, and temperatures in shares of an average job's cost.
"""

from typing import NamedTuple

import numpy as np

from gpubalance.heuristics.graph import tuning
from gpubalance.heuristics.graph.costs import Costs
from gpubalance.heuristics.graph.edges import Edges
from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, OBJECTIVES, Goal
from gpubalance.schedules.placement.packed import records
from gpubalance.schedules.placement.timeline import NEVER
from gpubalance.schedules.plan import load_range

_FORBIDDEN = 1e9
_NO_OBJECTIVE = len(OBJECTIVES)
_WEIGHTS = {
    "cap": NEVER,  # a state that ends after this is no answer
    "target": NEVER,  # a job that ends after this is late
    "to_beat": NEVER,  # a node that ends this late pays its pressure
    "late_end": 0.0,
    "late_end_squared": 0.0,
    "late_work": 0.0,
    "work": 0.0,  # on the edges' costs
    "early": 0.0,  # on the time at which that work is done
    "flow": 0.0,
    "imbalance": 0.0,
    "band": 0.0,
    "temperature": 0.0,
    "focus": 0.0,  # how often a move starts from a late node
    "thrift": 0.0,  # how often it follows the cheaper of two edges
}


class Makespans(NamedTuple):
    """In ticks."""

    bound: int
    best: int
    cap: int | None


class CostWeights:
    """A small instance is searched hot and exactly; a large one cool, by smooth stand-ins."""

    def __init__(self, arrays: Arrays, edges: Edges, goal: Goal, small: bool) -> None:
        self.arrays, self.goal, self.small = arrays, goal, small
        self.job_size = float(np.maximum(edges.cost.min(axis=1), 1e-3 * arrays.fastest).mean())
        large = tuning.LARGE if arrays.gang.max() == 1 else tuning.WITH_GANGS
        self.style = tuning.SMALL if small else large
        self._fixed = (
            edges.rate,
            edges.worth,
            np.ascontiguousarray(arrays.demand, float),
            arrays.per_capacity,
            arrays.flow_weight / arrays.gang,
            arrays.slot_job,
        )

    def costs(self, objective: str, makespans: Makespans, load: np.ndarray, cooled: float) -> Costs:
        """`load` is by node and resource, and `cooled` runs from 0 to 1 over a cycle."""
        arrays, objectives = self.arrays, self.goal.objectives
        cap = makespans.cap or NEVER
        meets_cap = makespans.best <= cap
        ranked = objectives[: objectives.index(objective) + 1] if meets_cap else (MAKESPAN,)
        weigh = self._to_shorten if objective == MAKESPAN else self._under_cap
        weights = dict(_WEIGHTS, cap=cap) | weigh(makespans, cooled)
        for name in ranked:
            strength = 1.0 if name == objective else tuning.EARLIER_OBJECTIVE
            if name == FLOW:
                weights["flow"] = strength * arrays.jobs * self.job_size / arrays.fastest.mean()
            elif name == IMBALANCE and arrays.resources:
                weights["imbalance" if self.small else "band"] = strength * arrays.even_load.mean()
        first, second, third, *_ = *map(OBJECTIVES.index, ranked), _NO_OBJECTIVE, _NO_OBJECTIVE
        table = records(**weights, first=first, second=second, third=third)
        return Costs(*self._fixed, self._bands(load, cooled), table)

    def _to_shorten(self, makespans: Makespans, cooled: float) -> dict[str, float]:
        bound, best, _ = makespans
        style = self.style
        # A target well under the best rewards every node that packs tighter, not just the last.
        ambition = style.ambition * (1 - cooled)
        return {
            "target": max(bound, best - 1 - int(ambition * (best - bound))),
            "to_beat": best,
            "late_end": style.late_end,
            "late_end_squared": 0.5 / self.job_size,
            "late_work": 1.0,
            "work": style.work,
            "early": style.early / best,
            "temperature": self._temperature(style.hot, style.cold, cooled),
            "focus": tuning.FOCUS,
            "thrift": tuning.THRIFT,
        }

    def _under_cap(self, makespans: Makespans, cooled: float) -> dict[str, float]:
        hot, cold = tuning.SMALL_TEMPERATURES if self.small else tuning.TEMPERATURES
        weights = {"temperature": self._temperature(hot, cold, cooled)}
        if (cap := makespans.cap) is not None:
            # A small search crosses late states to reach other good ones. Shards cannot: the odds
            # that all are back under the cap at once are too low.
            firmness = tuning.FIRMNESS_GROWTH**cooled if self.small else _FORBIDDEN
            weights |= {"target": cap, "late_end": firmness, "late_work": firmness}
        return weights

    def _temperature(self, hot: float, cold: float, cooled: float) -> float:
        return self.job_size * hot * (cold / hot) ** cooled

    def _bands(self, load: np.ndarray, cooled: float) -> np.ndarray:
        """Loads outside the band pay. It starts well inside the extremes, and widens towards them."""
        low, high = load_range(self.arrays, load)
        width = (high - low) * tuning.BAND_WIDTH * tuning.BAND_NARROWING**cooled + 1e-9
        scale = 1 / (self.arrays.even_load * max(self.arrays.resources, 1))
        return records(scale=scale, low=low + width, high=high - width, width=width)
