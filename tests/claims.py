"""Every way in which the package claims a bound, run on one instance and held against brute force.

Each check raises on a false claim, and returns whether it reached a proof.
"""

from dataclasses import replace
from functools import cached_property

import gpubalance as gb
from gpubalance.evaluation.fronts import find_front
from gpubalance.evaluation.methods import find_method
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.running import prepare_start
from gpubalance.instances.arrays import arrays_of
from gpubalance.models.bounds import configurations
from gpubalance.models.bounds.assignment import prove_by_assignment
from gpubalance.models.bounds.deadlines import deadline_bound
from gpubalance.models.bounds.linear import prove_by_energy, prove_by_prices
from gpubalance.models.bounds.subset import prove_by_subsets
from gpubalance.models.cpsat.search import minimise
from gpubalance.schedules.bound import Bound, require_consistent
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import OBJECTIVES, Goal, noise
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import to_schedule
from tests import brute_force
from tests.strategies import OBJECTIVE_ORDERS

_BRIEF = 40  # iterations, wherever `graph` takes part, since it uses all that it is given


class Trial:
    """An instance, with a goal drawn for it: often under a cap that is only just met or missed."""

    def __init__(self, instance, random, seconds=None):
        self.instance, self.arrays, self.seconds = instance, arrays_of(instance), seconds
        makespans = sorted({each["makespan"] for each in self.values})
        cap = random.choice([makespans[0], random.choice(makespans)]) - random.choice([0, 0, 0.001])
        order = random.choice([*OBJECTIVE_ORDERS, "makespan", "makespan,imbalance", "flow"])
        self.goal = Goal.parse(order, random.choice([None, None, round(cap, 3)]))

    @cached_property
    def values(self):
        return brute_force.all_values(self.instance)

    def budget(self, iterations=1000, workers=1):
        return Budget.starting_now(self.seconds, iterations, workers=workers)

    def hold(self, bounds):
        for each in self.values:
            require_consistent(bounds, each)

    def model(self, name, cold, workers=None):
        """An exact model, in this process. With `workers` only the clock limits it."""
        method, incumbent = find_method(name), Incumbent(self.arrays, self.goal)
        if not cold:
            prepare_start(method, incumbent, self.budget(_BRIEF))
        budget = self.budget(None, workers) if workers else self.budget()
        method.load()(self.arrays, self.goal, budget, incumbent)
        self.hold(incumbent.bounds)
        schedule = incumbent.plan and to_schedule(self.instance, incumbent.plan)
        return self._judge(build_result(self.instance, name, self.goal, schedule, incumbent.bounds))

    def open_model(self, kind, **options):
        goal = self.goal
        if min(each["makespan"] for each in self.values) > goal.caps.get("makespan", float("inf")):
            goal = replace(goal, max_makespan=None)  # Pyomo's model refuses some such caps
        opened = kind(self.instance, goal.objectives[0], max_makespan=goal.max_makespan)
        result = opened.solve(**{"time_limit": self.seconds or 60, "workers": 1} | options)
        assert result.status != "infeasible"
        self.hold([Bound(goal.objectives[0], result.bound or 0, "open model", goal.caps)])
        return self._judge(result)

    def bounds(self):
        """Each argument on its own, so that no stronger one hides it."""

        def fresh(objective):
            incumbent = Incumbent(self.arrays, Goal((objective,), self.goal.max_makespan))
            incumbent.prove = lambda bound: self.hold([bound])
            return incumbent

        energy = prove_by_energy(fresh("makespan"), self.budget())
        for objective in OBJECTIVES:
            prove_by_prices(objective, fresh(objective), energy, self.budget())
        for objective in ("makespan", "imbalance"):
            prove_by_assignment(objective, fresh(objective), self.budget())
        prove_by_subsets(
            fresh("makespan"), energy, self.budget(), minimise, (self.arrays.jobs - 1,)
        )
        self.hold([deadline_bound(self.arrays, 0, self.budget())])
        if configurations.suits(self.arrays):
            self.hold([configurations.configuration_bound(self.arrays, 0, self.budget())])

    def front(self):
        front = find_front(self.instance, find_method("cpsat"), self.budget(_BRIEF))
        for point in (*front.results, *front.unproven):
            self.hold(point.bounds)
            self._judge(point)
        for each in self.values if front.complete else ():
            most = each["imbalance"] + 2e-6 + noise("imbalance", each["imbalance"])
            assert any(p.makespan <= each["makespan"] and p.imbalance <= most for p in front), each
        return front.complete

    def devices(self):
        """A valid schedule stays so when its devices have to be found again."""
        schedule = gb.solve(self.instance, "best-fit").schedule
        verdict = gb.check(self.instance, [(p.job, p.node, p.start) for p in schedule])
        assert verdict.answer != "no", verdict.summary()
        return verdict.valid

    def _judge(self, result):
        """No checked schedule may beat the brute force, or that would be no oracle."""
        for name in OBJECTIVES if result.metrics else ():
            least = min(each[name] for each in self.values)
            assert result.metrics[name] >= least - 10 * noise(name, least), name
        return result.status in ("optimal", "infeasible")
