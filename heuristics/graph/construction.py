"""Build schedules again and again, learning from each what to favour in the next.

Three things are learned. A job that ended late grows more urgent. A class of nodes that ran out of
jobs grows cheaper, so that the others leave its jobs alone. And the target falls until a little
work is left over, which the exchanges then fit in.
"""

from typing import NamedTuple

import numpy as np

from gpubalance.heuristics.graph.edges import Edges, affinity
from gpubalance.heuristics.graph.matching import match, new_matching
from gpubalance.heuristics.placement.earliest_end import node_choice, place_earliest
from gpubalance.heuristics.placement.packing import Packed
from gpubalance.heuristics.placement.timeline import new_timeline
from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.plan import Plan, empty_plan, slot_durations

_EVENTS_PER_SLICE = 5000
_BREADTH = 24  # nodes of each class that a reserved or left-over job looks at
_LOYALTY = 2  # the power of affinity in a job's value
_LEAST_AFFINITY = 0.6  # dearer edges are only for left-over jobs
_SIZE_BONUS = 0.6  # how much more urgent the largest job is than the smallest
_GANG_BONUS = 0.1  # the same for each further node
_LATE_BONUS = 0.12
_JITTER = 0.01
_PATIENCE = 0.3  # how long a gang may wait for its nodes, as a share of its duration
_RESERVED_WIDTH = 0.9
_FIRST_TARGET = 1.03
_LEFT_OVER = 0.003  # the share of the work that may end after the target
_TARGET_DROP = 0.005  # when nothing does
_DISCOUNT_RANGE = (0.8, 2.0)


class Built(NamedTuple):
    lateness: float  # priced work after the bound, weighted by how late: low is easy to improve
    plan: Plan


class Construction:
    """One line of constructions, with what it has learned."""

    def __init__(
        self,
        arrays: Arrays,
        packed: Packed,
        edges: Edges,
        bound: int,
        seed: list[int],
        reserve: bool,
    ) -> None:
        self.arrays, self.packed, self.edges, self.bound = arrays, packed, edges, bound
        self.random = np.random.RandomState(seed)
        self.choice = node_choice(arrays)
        self.node_order = np.argsort(-edges.worth[arrays.node_class], kind="stable")
        self.target = bound * _FIRST_TARGET
        self.discount = np.ones(arrays.classes)
        self.urgency = self._first_urgency()
        # Matching alone starves wide jobs, since room for one seldom frees at once.
        narrowest = np.where(affinity(edges.cost) > 0.9, arrays.width, np.inf).min(axis=1)
        self.reserved = (narrowest >= _RESERVED_WIDTH) & reserve

    def build(self, budget: Budget) -> Built | None:
        """Reserve for wide jobs, match the others, and place what is left. None if time ran out."""
        arrays, packed, target = self.arrays, self.packed, int(self.target) + 1
        plan, timeline = empty_plan(arrays), new_timeline(packed)
        urgency = self.urgency * (1 + _JITTER * self.random.random_sample(arrays.jobs))
        closeness = affinity(self.edges.cost * self.discount)
        penalty = self.bound * (1 / np.maximum(closeness, 0.01) - 1)

        def place_in_turn(chosen: np.ndarray, key: np.ndarray) -> bool:
            order = np.flatnonzero(chosen)[np.argsort(key[chosen], kind="stable")]
            return place_earliest(
                packed, timeline, self.choice, plan, order, budget, penalty, target, _BREADTH
            )

        if not place_in_turn(self.reserved, arrays.release / (2 * target) - urgency):
            return None
        priority = closeness**_LOYALTY * (closeness >= _LEAST_AFFINITY) * urgency[:, None]
        state = new_matching(
            arrays,
            packed,
            np.flatnonzero(~self.reserved),
            priority * self.edges.fill,
            priority,
            (_PATIENCE * arrays.fastest * urgency).astype(np.int64),
            self.choice,
            target,
            self.node_order,
        )
        while not match(packed, timeline, state, plan, _EVENTS_PER_SLICE):
            if budget.spent:
                return None
        timeline.head[:-1] = np.arange(arrays.nodes)
        if not place_in_turn(plan.node[arrays.first_slot[:-1]] < 0, -arrays.fastest):
            return None
        return Built(self._learn(plan, target), plan)

    def build_quickly(self, budget: Budget, breadth: int) -> Plan | None:
        """Without matching: by release, and then the longest first, each on one of a few nodes."""
        arrays, plan = self.arrays, empty_plan(self.arrays)
        order = np.lexsort((-arrays.fastest, arrays.release))
        timeline, no_penalty = new_timeline(self.packed), np.zeros(arrays.duration.shape)
        done = place_earliest(
            self.packed, timeline, self.choice, plan, order, budget, no_penalty, breadth=breadth
        )
        return plan if done else None

    def _first_urgency(self) -> np.ndarray:
        arrays, edges = self.arrays, self.edges
        size = (arrays.width * arrays.duration)[np.arange(arrays.jobs), edges.cost.argmin(axis=1)]
        size_rank = np.argsort(np.argsort(size * arrays.gang, kind="stable")) / arrays.jobs
        return 1 + _SIZE_BONUS * size_rank + _GANG_BONUS * np.minimum(arrays.gang - 1, 8)

    def _learn(self, plan: Plan, target: int) -> float:
        """Returns the plan's lateness."""
        arrays, job, node_class = (
            self.arrays,
            self.arrays.slot_job,
            self.arrays.node_class[plan.node],
        )
        start, duration = plan.start[job], slot_durations(arrays, plan)
        end, rate = start + duration, self.edges.rate[job, node_class]
        self.urgency[job[end > target]] += _LATE_BONUS

        work, supply = rate * duration, self.edges.worth * arrays.class_size * target
        surplus = np.bincount(node_class, work, arrays.classes) / supply - work.sum() / supply.sum()
        self.discount = (self.discount * (1 + surplus.clip(-0.2, 0.2) / 2)).clip(*_DISCOUNT_RANGE)

        left_over = work[end > target].sum() / work.sum()
        self.target *= 1 + min((left_over - _LEFT_OVER) / 2, 0.1) - _TARGET_DROP * (left_over == 0)
        self.target = float(np.clip(self.target, self.bound - 1, end.max()))

        after, before = (np.maximum(time - self.bound, 0.0) ** 2 for time in (end, start))
        return float((rate * (after - before)).sum())
