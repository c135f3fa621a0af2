"""Lexicographic solving, as a loop over "minimise one objective under caps"."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.bound import Bound, strongest
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan

_SHARE_OF_EARLIER_STAGE = 0.7


@dataclass(frozen=True)
class Stage:
    """One objective to minimise under caps, and where its findings go."""

    arrays: Arrays
    objective: str
    caps: Mapping[str, float]
    incumbent: Incumbent
    argument: str

    @property
    def start(self) -> Plan | None:
        """A plan that meets the caps."""
        return self.incumbent.plan

    @property
    def needs_times(self) -> bool:
        """Imbalance alone depends on nothing but the nodes chosen."""
        return self.objective != IMBALANCE or bool(self.caps)

    @property
    def horizon(self) -> int:
        """Some best schedule ends by this tick."""
        horizon = self.arrays.serial_horizon
        if MAKESPAN in self.caps:
            horizon = min(horizon, self.arrays.ticks(self.caps[MAKESPAN]))
        if self.objective == MAKESPAN and self.start:
            horizon = min(horizon, self.arrays.ticks(self.incumbent.values[MAKESPAN]))
        return horizon

    @property
    def latest_ends(self) -> np.ndarray:
        """[job] In some best schedule it ends by this tick."""
        arrays, latest = self.arrays, np.full(self.arrays.jobs, self.horizon)
        flow = self.incumbent.values.get(FLOW) if self.objective == FLOW else self.caps.get(FLOW)
        if flow is None:
            return latest
        # The other jobs take at least their fastest durations, which leaves this much to spare.
        spare = flow / arrays.tick_length * (1 + 1e-9) - (arrays.flow_weight * arrays.fastest).sum()
        by_flow = arrays.release + arrays.fastest + spare / arrays.flow_weight + 1
        return np.minimum(latest, by_flow).astype(np.int64)

    @property
    def least_makespan(self) -> int:
        """In ticks, from the bounds that are known."""
        known = strongest(self.incumbent.bounds, MAKESPAN, self.caps)
        return min(self.arrays.ticks(known.value), self.horizon) if known else 0

    def prove(self, value: float) -> None:
        """Record a bound in the user's units, which is infinite if no schedule meets the caps."""
        caps = dict(self.caps)
        if self.objective == MAKESPAN and MAKESPAN in caps:
            # The schedules that the cap left out end later still, so the bound needs no scope.
            value = min(value, self.arrays.time(self.arrays.ticks(caps.pop(MAKESPAN)) + 1))
        self.incumbent.prove(Bound(self.objective, value, self.argument, caps))

    def prove_infeasible(self) -> None:
        """A checked schedule overrules a solver: with a start in hand, this is a contradiction."""
        self.prove(math.inf)


def solve_in_order(
    minimise: Callable[[Stage, Budget], None],
    argument: str,
    arrays: Arrays,
    goal: Goal,
    budget: Budget,
    incumbent: Incumbent,
) -> None:
    """Minimise each objective in turn, keeping the earlier ones at the values reached.

    Time that the later objectives leave goes back to an earlier one that is still open.
    """
    for share in (_SHARE_OF_EARLIER_STAGE, 1.0)[: 1 if budget.iterations else 2]:
        for objective in goal.objectives:
            is_first, is_last = objective == goal.objectives[0], objective == goal.objectives[-1]
            if budget.spent or incumbent.settled(objective) or not (is_first or incumbent.plan):
                continue
            stage = Stage(arrays, objective, incumbent.caps(objective), incumbent, argument)
            minimise(stage, budget if is_last else budget.share(share))
        if len(goal.objectives) == 1 or all(map(incumbent.settled, goal.objectives[:-1])):
            return
