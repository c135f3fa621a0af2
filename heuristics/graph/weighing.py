"""The weights of the search's cost, for one objective at one point of an annealing cycle.

Costs are in ticks of an average node, and temperatures in shares of an average job's cost.
"""

from typing import NamedTuple

import numpy as np

from gpubalance.heuristics.graph.costs import Costs
from gpubalance.heuristics.graph.edges import Edges
from gpubalance.heuristics.placement.packing import records
from gpubalance.heuristics.placement.timeline import NEVER
from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, OBJECTIVES, Goal
from gpubalance.schedules.plan import load_range

_EARLIER_OBJECTIVE = 30.0  # how much more an earlier objective weighs than the current one
_FORBIDDEN = 1e9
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


class _Style(NamedTuple):
    """How makespan is searched for."""

    hot: float
    cold: float
    ambition: float
    late_end: float
    work: float
    early: float


_SMALL = _Style(hot=0.2, cold=0.02, ambition=0.0, late_end=1.5, work=0.4, early=0.0)
_LARGE = _Style(hot=0.08, cold=0.006, ambition=0.7, late_end=1.5, work=1.0, early=0.0)
# Pinned gangs keep a gain in the middle from reaching the end, so early work is its own reward.
_WITH_GANGS = _Style(hot=0.02, cold=0.003, ambition=0.6, late_end=4.0, work=0.3, early=2.0)


class Makespans(NamedTuple):
    """In ticks."""

    bound: int
    best: int
    cap: int | None


class Weighing:
    """A small instance is searched hot and exactly; a large one cool, by smooth stand-ins."""

    def __init__(self, arrays: Arrays, edges: Edges, goal: Goal, small: bool) -> None:
        self.arrays, self.goal, self.small = arrays, goal, small
        self.job_size = float(np.maximum(edges.cost.min(axis=1), 1e-3 * arrays.fastest).mean())
        self.style = _SMALL if small else _LARGE if arrays.gang.max() == 1 else _WITH_GANGS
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
        ranked = (
            objectives[: objectives.index(objective) + 1]
            if makespans.best <= (makespans.cap or NEVER)
            else (MAKESPAN,)
        )
        weights = dict(_WEIGHTS, cap=makespans.cap or NEVER)
        weights |= (
            self._to_shorten(makespans, cooled)
            if objective == MAKESPAN
            else self._under_cap(makespans.cap, cooled)
        )
        for name in ranked:
            strength = 1.0 if name == objective else _EARLIER_OBJECTIVE
            if name == FLOW:
                weights["flow"] = strength * arrays.jobs * self.job_size / arrays.fastest.mean()
            elif name == IMBALANCE and arrays.resources:
                weights["imbalance" if self.small else "band"] = strength * float(
                    arrays.even_load.mean()
                )
        first, second, third, *_ = [
            *map(OBJECTIVES.index, ranked),
            len(OBJECTIVES),
            len(OBJECTIVES),
        ]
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
            "focus": 0.5,
            "thrift": 0.7,
        }

    def _under_cap(self, cap: int | None, cooled: float) -> dict[str, float]:
        hot, cold = (0.3, 0.02) if self.small else (0.02, 0.001)
        weights = {"temperature": self._temperature(hot, cold, cooled)}
        if cap is not None:
            # A small search crosses late states to reach other good ones. Shards cannot: the odds
            # that all are back under the cap at once are too low.
            firmness = 4.0**cooled if self.small else _FORBIDDEN
            weights |= {"target": cap, "late_end": firmness, "late_work": firmness}
        return weights

    def _temperature(self, hot: float, cold: float, cooled: float) -> float:
        return self.job_size * hot * (cold / hot) ** cooled

    def _bands(self, load: np.ndarray, cooled: float) -> np.ndarray:
        """Loads outside the band pay. It starts well inside the extremes, and widens towards them."""
        low, high = load_range(self.arrays, load)
        width = (high - low) * 0.3 * 0.2**cooled + 1e-9
        scale = 1 / (self.arrays.even_load * max(self.arrays.resources, 1))
        return records(scale=scale, low=low + width, high=high - width, width=width)
