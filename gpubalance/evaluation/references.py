"""What is known of one instance: proven bounds and checked schedules. Gaps are measured to these."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from gpubalance.evaluation.methods import BUILT_IN
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.running import MOST_SEARCHED_JOBS, climb_ladder, run_search
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.instance import Instance
from gpubalance.schedules.bound import Bound, require_consistent, strongest
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, OBJECTIVES, Goal, is_proven, noise
from gpubalance.schedules.incumbent import Incumbent, TooLargeError
from gpubalance.schedules.plan import Plan, to_plan, to_schedule
from gpubalance.schedules.result import Gap, Result

_MOST_EXACT_JOBS = 100  # beyond this the whole model does not improve on the ladder


@dataclass
class References:
    instance: Instance
    bounds: list[Bound] = field(default_factory=list)
    known: list[dict[str, float]] = field(default_factory=list)  # of checked schedules
    results: list[Result] = field(default_factory=list)  # those learnt that have a schedule
    _plans: list[Plan] = field(default_factory=list)

    def learn(self, result: Result) -> None:
        """Take in a result. Raises `ContradictionError` if any bound and schedule disagree."""
        self.bounds += [bound for bound in result.bounds if bound not in self.bounds]
        if result.metrics:
            self.known.append({name: result.metrics[name] for name in OBJECTIVES})
            self.results.append(result)
            if result.schedule and len(self.instance.jobs) <= MOST_SEARCHED_JOBS:
                self._plans.append(to_plan(self.instance, result.schedule))
        for values in self.known:
            require_consistent(self.bounds, values)

    def gap(self, objective: str, values: Mapping[str, float]) -> Gap:
        """A checked schedule against the strongest bound whose caps it meets."""
        require_consistent(self.bounds, values)
        value = values[objective]
        bound = strongest(self.bounds, objective, values) or Bound(objective, 0, "none")
        # Imbalance is only comparable among schedules that take no longer.
        scope = {**bound.caps, MAKESPAN: values[MAKESPAN]} if objective == IMBALANCE else bound.caps
        best, least = min(value, self.best_known(objective, scope)), min(bound.value, value)
        return Gap(
            _distance(objective, value, least),
            _distance(objective, value, best),
            least,
            best,
            is_proven(objective, best, least),
            bound.argument,
            dict(bound.caps),
        )

    def best_known(self, objective: str, caps: Mapping[str, float]) -> float:
        within = [
            values[objective]
            for values in self.known
            if all(values[name] <= cap + noise(name, cap) for name, cap in caps.items())
        ]
        return min(within, default=math.inf)

    def is_open(self, objective: str, max_makespan: float | None = None) -> bool:
        caps = Goal((objective,), max_makespan).caps
        bound = strongest(self.bounds, objective, caps)
        return not (bound and is_proven(objective, self.best_known(objective, caps), bound.value))

    def prove(self, objective: str, max_makespan: float | None, budget: Budget) -> None:
        """Climb the ladder and then try the exact model. What is found survives an interrupt."""
        if not self.is_open(objective, max_makespan):
            return
        goal = Goal((objective,), max_makespan)
        incumbent = Incumbent(arrays_of(self.instance), goal)
        for bound in self.bounds:
            incumbent.prove(bound)
        for known in self._plans:
            incumbent.offer(known)
        given = incumbent.plan
        try:
            climb_ladder(incumbent, budget)
            if len(self.instance.jobs) <= _MOST_EXACT_JOBS and not incumbent.settled(objective):
                with suppress(TooLargeError):
                    run_search(BUILT_IN["cpsat"], incumbent, budget)
        finally:
            plan = None if incumbent.plan is given else incumbent.plan
            schedule = to_schedule(self.instance, plan) if plan else None
            self.learn(build_result(self.instance, "reference", goal, schedule, incumbent.bounds))

    def prove_for(
        self,
        objectives: Sequence[str],
        makespans: Sequence[float],
        cap: float | None,
        budget: Budget,
    ) -> None:
        """References for schedules of these makespans: for imbalance, each under its own."""
        wanted: list[tuple[str, float | None]] = [(MAKESPAN, None)]
        if IMBALANCE in objectives:
            wanted += [(IMBALANCE, None), *((IMBALANCE, time) for time in sorted(set(makespans)))]
        if FLOW in objectives:
            wanted += [(FLOW, limit) for limit in dict.fromkeys([None, cap])]
        for index, (objective, limit) in enumerate(wanted):
            if budget.stop.is_set() or (budget.spent and limit is not None):
                continue
            left = len(wanted) - index
            share = max(1 / left, 0.5 * (objective == objectives[0] and limit is None))
            self.prove(objective, limit, budget.share(share))

    def prove_front(self, budget: Budget) -> bool:
        """The least imbalance under every cap, from the loosest down. False if time ran out."""
        arrays, cap = arrays_of(self.instance), None
        while not budget.spent and not self.is_open(IMBALANCE, cap):
            least = self.best_known(IMBALANCE, Goal((IMBALANCE,), cap).caps)
            cap = arrays.time(arrays.ticks(self.best_known(MAKESPAN, {IMBALANCE: least})) - 1)
            if cap < self.best_known(MAKESPAN, {}):
                return True
            self.prove(IMBALANCE, cap, budget.share(0.5))
        return False


def _distance(objective: str, value: float, reference: float) -> float:
    if value - reference <= noise(objective, value):
        return 0.0
    if objective == IMBALANCE:
        return value - reference
    return (value - reference) / reference if reference else math.inf
