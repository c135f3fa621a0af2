"""Run a built-in method on an incumbent: with its start, and in its own process where needed."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from gpubalance.evaluation.isolation import Child, Send
from gpubalance.evaluation.methods import BUILT_IN, BuiltIn
from gpubalance.instances.arrays import Arrays
from gpubalance.models.compacting import compacted
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget, silent
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan

GRAPH = BUILT_IN["graph"]
MOST_SEARCHED_JOBS = 2000  # beyond this only the LPs bound anything
_GRACE_SECONDS = 0.4  # for a solver that stopped on time to report
_EASY_JOBS = 30  # up to here the exact models need little help


def run_search(method: BuiltIn, incumbent: Incumbent, budget: Budget) -> None:
    if budget.spent and method.exact:
        return
    given = incumbent.plan
    if method.needs_own_process(incumbent.arrays):
        _run_in_child(method, incumbent, budget)
    else:
        method.load()(incumbent.arrays, incumbent.goal, budget, incumbent)
    # A model starts a job whenever its objective allows, which would inflate flow and waiting.
    if method.exact and (plan := incumbent.plan) and plan is not given:
        order = np.argsort(plan.start, kind="stable")
        incumbent.tidy(compacted(incumbent.arrays, plan.node, plan.devices, order))


def _run_in_child(method: BuiltIn, incumbent: Incumbent, budget: Budget) -> None:
    limits = {"deadline": budget.deadline, "iterations": budget.iterations}
    limits |= {"seed": budget.seed, "workers": budget.workers}
    task = partial(
        _search_alone, method, incumbent.arrays, incumbent.goal, limits, incumbent.findings()
    )
    with Child(task) as child, suppress(TimeoutError):
        for finding in child.messages(budget.deadline + _GRACE_SECONDS, budget.stop):
            incumbent.take(finding)


def prepare_start(method: BuiltIn, incumbent: Incumbent, budget: Budget) -> None:
    """Give an exact model a schedule and LP bounds from `graph`, and `cpsat` the ladder's too."""
    from gpubalance.models.bounds.ladder import climb
    from gpubalance.models.bounds.linear import prove_by_energy

    arrays, easy = incumbent.arrays, incumbent.arrays.jobs <= _EASY_JOBS
    budget.progress("starting from graph")
    run_search(GRAPH, incumbent, _start_budget(budget, arrays, 0.1 if easy else 0.4))
    # The ladder's upper rungs use CP-SAT, and `milp` must stay a check that is independent of it.
    climbs = method.target == BUILT_IN["cpsat"].target and incumbent.goal.objectives[0] == MAKESPAN
    if climbs and not (incumbent.settled(MAKESPAN) or budget.spent):
        budget.progress("bounding makespan")
        energy = prove_by_energy(incumbent, budget.share(0.2))
        climb(MAKESPAN, incumbent, energy, budget.share(0.1 if easy else 0.6))


def climb_ladder(incumbent: Incumbent, budget: Budget) -> None:
    """Bound the one objective. The first rungs need no time, so there always is a bound."""
    from gpubalance.models.bounds.ladder import climb
    from gpubalance.models.bounds.linear import prove_by_energy

    arrays, (objective,) = incumbent.arrays, incumbent.goal.objectives
    budget.progress(f"bounding {objective}")
    energy = prove_by_energy(incumbent, budget.share(0.9 if objective == MAKESPAN else 0.4))
    # A schedule tightens the horizons, and tells the ladder when to stop.
    if incumbent.plan is None and arrays.jobs <= MOST_SEARCHED_JOBS and not budget.spent:
        run_search(GRAPH, incumbent, _start_budget(budget, arrays, 0.1))
    climb(objective, incumbent, energy, budget.share(0.1 if arrays.jobs <= _EASY_JOBS else 0.8))


def _start_budget(budget: Budget, arrays: Arrays, fraction: float) -> Budget:
    """`graph` cannot tell when it has the optimum of a small instance, so its time is capped."""
    enough = arrays.jobs**2 / (1000 if arrays.jobs <= _EASY_JOBS else 200)
    return replace(budget.share(fraction, max(enough, 0.1)), progress=silent)


def _search_alone(
    method: BuiltIn, arrays: Arrays, goal: Goal, limits: dict, known: list[Plan | Bound], send: Send
) -> None:
    incumbent = Incumbent(arrays, goal)
    for finding in known:
        incumbent.take(finding)
    incumbent.listener = send
    method.load()(arrays, goal, Budget(**limits), incumbent)
