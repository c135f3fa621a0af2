"""The three objectives as integer expressions, and how each converts to the user's units."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from ortools.sat.python import cp_model

from gpubalance.models.cpsat.model import IntervalModel, Sum
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, noise
from gpubalance.schedules.incumbent import TooLargeError
from gpubalance.schedules.plan import Plan

_ROUNDING = 1e-7  # the most that integer loads may differ from the true imbalance
_MOST = 2**61


@dataclass(frozen=True)
class Objective:
    """The true value is within `error` of (expression − offset) × unit."""

    expression: cp_model.LinearExprT
    unit: Fraction
    offset: int = 0
    error: float = 0.0

    def least_value(self, integer_bound: int) -> float:
        value = float((integer_bound - self.offset) * self.unit) - self.error
        return max(0, int(value) if value.is_integer() else value)

    def most_integer(self, name: str, cap: float) -> int:
        """A cap on the expression that keeps every schedule within `cap`."""
        return math.floor(Fraction(cap + noise(name, cap) + self.error) / self.unit) + self.offset


def makespan(built: IntervalModel) -> Objective:
    return Objective(built.makespan, Fraction(built.arrays.tick, 1000))


def flow(built: IntervalModel) -> Objective:
    arrays = built.arrays
    weight = (arrays.weight // math.gcd(*arrays.weight)).tolist()
    if sum(weight) * built.horizon > _MOST:
        raise TooLargeError("weights × times are too large for cpsat. Round them, or use milp.")
    released = sum(w * r for w, r in zip(weight, arrays.release.tolist(), strict=True))
    return Objective(Sum(built.end, weight), Fraction(arrays.tick, 1000 * sum(weight)), released)


def imbalance(built: IntervalModel) -> Objective:
    """Loads are rounded to integers, finely enough that the bound loses under 1e-6."""
    arrays, model = built.arrays, built.model
    terms = arrays.jobs * max(arrays.resources, 1)
    scale = math.ceil(terms / _ROUNDING)
    ranges = []
    for r in range(arrays.resources):
        exact = arrays.duration * built.runs * arrays.imbalance_rate[:, r] * arrays.demand[:, [r]]
        if exact.sum() * scale * arrays.resources > _MOST / 8:
            raise TooLargeError("loads differ too widely for cpsat's integers. Use milp or graph.")
        ranges.append(_load_range(built, r, np.rint(exact * scale).astype(np.int64)))
    total = sum(ranges) if ranges else model.new_constant(0)
    return Objective(total, Fraction(1, scale), error=1.01 * terms / scale if ranges else 0.0)


OBJECTIVES: dict[str, Callable[[IntervalModel], Objective]] = {
    MAKESPAN: makespan,
    IMBALANCE: imbalance,
    FLOW: flow,
}


def _load_range(built: IntervalModel, resource: int, load: np.ndarray) -> cp_model.LinearExpr:
    arrays, model, most = built.arrays, built.model, int(load.sum(axis=0).max())
    nodes = np.flatnonzero(arrays.capacity[arrays.node_class, resource]).tolist()
    low, high = model.new_int_var(0, most, ""), model.new_int_var(0, most, "")
    for node in nodes:
        built.on_time()
        on_node = built.on_node(node, load[:, arrays.node_class[node]])
        model.add(low <= on_node)
        model.add(on_node <= high)

    def values(plan: Plan) -> Iterator[tuple[cp_model.IntVar, int]]:
        total = np.zeros(arrays.nodes, np.int64)
        np.add.at(total, plan.node, load[arrays.slot_job, arrays.node_class[plan.node]])
        yield low, total[nodes].min()
        yield high, total[nodes].max()

    built.hint_with(values)
    return high - low
