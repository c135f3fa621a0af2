"""The best schedule and the bounds so far: how a method gets its start and hands back its work.

A method reports as it goes, so that an interrupt or a deadline loses nothing.
"""

import math
import time
from collections.abc import Callable, Mapping

from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.bound import Bound, require_possible, rules_out, strongest
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN, Goal, is_proven, noise
from gpubalance.schedules.plan import Plan, copy_plan, objective_values


class TooLargeError(Exception):
    """A method declines an instance of this size. The message says what to use instead."""


class Incumbent:
    """The best plan for a goal, and every bound proven on the way."""

    def __init__(
        self, arrays: Arrays, goal: Goal, listener: Callable[[Plan | Bound], None] | None = None
    ) -> None:
        self.arrays, self.goal = arrays, goal
        self.plan: Plan | None = None
        self.values: dict[str, float] = {}
        self.past_cap: Plan | None = None  # the shortest plan that missed the cap
        self.past_cap_makespan = math.inf
        self.bounds: list[Bound] = []
        self.history: list[dict[str, float]] = []
        self.listener = listener
        self._began = time.monotonic()

    def offer(self, plan: Plan) -> dict[str, float]:
        """Keep a copy of the plan if it is the best so far. Returns its objective values."""
        values = objective_values(self.arrays, plan)
        within_cap = values[MAKESPAN] <= self.goal.caps.get(MAKESPAN, math.inf)
        if within_cap and (self.plan is None or is_better(self.goal, values, self.values)):
            self.plan, self.values = copy_plan(plan), values
            self.history.append({"seconds": time.monotonic() - self._began, **values})
            if self.listener:
                self.listener(self.plan)
        elif not within_cap and values[MAKESPAN] < self.past_cap_makespan:
            self.past_cap, self.past_cap_makespan = copy_plan(plan), values[MAKESPAN]
        return values

    def tidy(self, plan: Plan) -> None:
        """Replace the plan by one on the same nodes in which no job starts later."""
        if self.plan and (plan.start < self.plan.start).any():
            self.offer(plan)
            self.plan, self.values = plan, objective_values(self.arrays, plan)

    def prove(self, bound: Bound) -> None:
        """Keep a bound, unless one that is as strong and as wide is known."""
        require_possible(bound)
        known = strongest(self.bounds, bound.objective, bound.caps)
        if known is None or bound.value > known.value:
            # A solver may raise its bound thousands of times.
            scope = bound.objective, bound.caps
            self.bounds = [old for old in self.bounds if (old.objective, old.caps) != scope]
            self.bounds.append(bound)
            if self.listener:
                self.listener(bound)

    def take(self, finding: Plan | Bound) -> None:
        """`prove` or `offer`, whichever fits."""
        if isinstance(finding, Bound):
            self.prove(finding)
        else:
            self.offer(finding)

    def findings(self) -> list[Plan | Bound]:
        """What another incumbent needs to start from this one."""
        return [*self.bounds, *([self.plan] if self.plan else [])]

    def caps(self, objective: str) -> dict[str, float]:
        """The caps under which an objective is minimised: the goal's, and the earlier values."""
        earlier = self.goal.objectives[: self.goal.objectives.index(objective)]
        return self.goal.caps | {name: self.values[name] for name in earlier if self.plan}

    def bound(self, objective: str) -> Bound | None:
        """The best bound on an objective under its caps."""
        return strongest(self.bounds, objective, self.caps(objective))

    @property
    def infeasible(self) -> bool:
        """Whether it is proven that no schedule meets the goal's cap."""
        return rules_out(self.bounds, self.goal.caps)

    def settled(self, objective: str) -> bool:
        """Whether more search on this objective is pointless."""
        if self.plan is None:
            return self.infeasible
        bound = self.bound(objective)
        return bound is not None and is_proven(objective, self.values[objective], bound.value)

    @property
    def optimal(self) -> bool:
        return self.plan is not None and all(map(self.settled, self.goal.objectives))


Search = Callable[[Arrays, Goal, Budget, Incumbent], None]
"""The shape of every method. The incumbent holds the start, if any, and takes the findings."""


def is_better(goal: Goal, new: Mapping[str, float], old: Mapping[str, float]) -> bool:
    """Lexicographic order, in which float noise is a tie."""
    for name in goal.objectives:
        if abs(new[name] - old[name]) > noise(name, old[name]) / 4:
            return new[name] < old[name]
    return False
