"""Run a built-in method on an incumbent: with its start, and in its own process where needed."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from gpubalance.evaluation.isolation import Child, Send
from gpubalance.evaluation.methods import BUILT_IN, BuiltIn
from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget, silent
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan

GRAPH = BUILT_IN["graph"]
_GRACE_SECONDS = 0.4  # for a solver that stopped on time to report
_EASY_JOBS = 30  # up to here the exact models need little help


def run_search(method: BuiltIn, incumbent: Incumbent, budget: Budget) -> None:
    if budget.spent and method.exact:
        return
    if not method.needs_own_process(incumbent.arrays):
        method.load()(incumbent.arrays, incumbent.goal, budget, incumbent)
        return
    limits = {"deadline": budget.deadline, "iterations": budget.iterations}
    limits |= {"seed": budget.seed, "workers": budget.workers}
    task = partial(
        _search_alone, method, incumbent.arrays, incumbent.goal, limits, incumbent.findings()
    )
    with Child(task) as child, suppress(TimeoutError):
        for finding in child.messages(budget.deadline + _GRACE_SECONDS, budget.stop):
            incumbent.take(finding)


def prepare_start(incumbent: Incumbent, budget: Budget, for_bound: bool = False) -> None:
    """Give an exact model, or the ladder, a schedule from `graph` and bounds from the ladder."""
    from gpubalance.models.bounds.ladder import climb
    from gpubalance.models.bounds.linear import prove_by_energy

    arrays, objective = incumbent.arrays, incumbent.goal.objectives[0]
    easy = arrays.jobs <= _EASY_JOBS
    if not for_bound:
        budget.progress("starting from graph")
        run_search(GRAPH, incumbent, _start_budget(budget, arrays, 0.1 if easy else 0.4))
    if incumbent.settled(objective) or budget.spent:
        return
    budget.progress(f"bounding {objective}")
    energy = prove_by_energy(incumbent, budget.share(0.9 if for_bound else 0.2))
    if for_bound and incumbent.plan is None and arrays.jobs <= 2000 and not budget.spent:
        run_search(GRAPH, incumbent, _start_budget(budget, arrays, 0.1))
    if for_bound or objective == MAKESPAN:
        climb(
            objective,
            incumbent,
            energy,
            budget.share(0.1 if easy else 0.6 if not for_bound else 0.8),
        )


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
