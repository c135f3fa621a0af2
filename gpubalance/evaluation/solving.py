"""`solve`: one method on one instance."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from gpubalance.evaluation.judging import judge
from gpubalance.evaluation.methods import BuiltIn, Method, MethodLike, UsersOwn, find_method
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.running import GRAPH, prepare_start, run_search
from gpubalance.evaluation.user_code import Ask, Question, ask_here, ask_once, source_file
from gpubalance.evaluation.warming import warm_up
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.format import as_instance
from gpubalance.instances.instance import Instance
from gpubalance.schedules.budget import Budget, Progress, check_limits, cores
from gpubalance.schedules.goal import DEFAULT_OBJECTIVE, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan, to_plan, to_schedule
from gpubalance.schedules.result import Result
from gpubalance.schedules.result_format import as_schedule
from gpubalance.schedules.schedule import Schedule

_CHECK_SECONDS_PER_SLOT = 4e-5  # kept back from the search, since the limit covers the check


@dataclass(frozen=True)
class Settings:
    time_limit: float | None = None
    iterations: int | None = None
    seed: int = 0
    workers: int | None = None
    cold: bool = False

    def __post_init__(self) -> None:
        check_limits(self.time_limit, self.iterations, self.seed, self.workers)

    def budget(self, progress: Progress | None = None) -> Budget:
        return Budget.starting_now(
            self.time_limit, self.iterations, self.seed, self.workers, progress
        )


def solve(
    instance: Instance | PathLike,
    method: MethodLike = "graph",
    *,
    objective: str | Sequence[str] = DEFAULT_OBJECTIVE,
    max_makespan: float | None = None,
    time_limit: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    cold: bool = False,
    start: Any = None,
    parameters: Mapping[str, Any] | None = None,
    isolate: bool = True,
    progress: Progress | None = None,
) -> Result:
    """Run one method, and return its checked result. Ctrl-C returns the best so far.

    Args:
        instance: An instance or its file.
        method: A name such as "cpsat", your own function, or "file.py:function".
        objective: "makespan", "imbalance" or "flow", or several in lexicographic order.
        max_makespan: Every job must end by this time.
        time_limit: Seconds for the whole solve. With neither this nor `iterations`, `graph` gets
            10, the exact models 30, and other methods as long as they need.
        iterations: A budget that repeats exactly, whatever the machine's speed.
        seed: For the method's random choices.
        workers: Cores to use; by default all.
        cold: Give an exact model no schedule from `graph` and no outside bound.
        start: A schedule for `graph` or an exact model to start from, as `check` takes them.
        parameters: The method's own, such as `{"queue": "gpu"}` or `{"solver": "glpk"}`.
        isolate: Run your function in its own process, so that a hang or crash is caught. False
            lets a debugger follow it. Either way it gets a copy of the instance.
        progress: Called with a short message at each stage.

    Raises:
        InputError: For bad input.
        TooLargeError: If an exact model would be too large to build.
        MethodError: If your function raises, overruns, or returns an invalid schedule.
    """
    goal, found = Goal.parse(objective, max_makespan), find_method(method, parameters)
    settings = Settings(time_limit, iterations, seed, workers, cold)
    instance = as_instance(instance)
    plan = None if start is None else _start_plan(instance, found, as_schedule(start))
    ask = ask_once if isolate else ask_here
    return run_method(instance, found, goal, settings, progress, plan, ask)


def run_method(
    instance: Instance,
    method: Method,
    goal: Goal,
    settings: Settings,
    progress: Progress | None = None,
    start: Plan | None = None,
    ask: Ask = ask_once,
) -> Result:
    """`ask` is how a user's function is called."""
    if isinstance(method, UsersOwn):
        return _run_users_own(instance, method, goal, settings, ask)
    if settings.time_limit is None and settings.iterations is None:
        settings = replace(settings, time_limit=method.time_limit)
    return _run_built_in(instance, method, goal, settings, progress, start)


@contextmanager
def stopping_on_interrupt(budget: Budget) -> Iterator[None]:
    """Ctrl-C ends the block and sets the stop flag. Incumbents keep what was found."""
    try:
        yield
    except KeyboardInterrupt:
        budget.stop.set()


def prepare(method: BuiltIn, instance: Instance, cold: bool = False) -> None:
    """Refuse what is too large, and then import and compile, before any clock starts."""
    if not method.needs_own_process(arrays_of(instance)) or method.parameters:
        method.load()
    if "solver" in method.parameters:
        from gpubalance.models.milp.running import require_solver

        require_solver(method.parameters["solver"])
    if not (method.exact and cold):
        warm_up(GRAPH if method.exact else method)


def _run_built_in(
    instance: Instance,
    method: BuiltIn,
    goal: Goal,
    settings: Settings,
    progress: Progress | None,
    start: Plan | None,
) -> Result:
    prepare(method, instance, settings.cold)
    began, arrays = time.monotonic(), arrays_of(instance)
    budget, incumbent = settings.budget(progress), Incumbent(arrays, goal)
    for_check = min(
        _CHECK_SECONDS_PER_SLOT * len(arrays.slot_job) * (1 + instance.shares_devices),
        budget.remaining / 2,
    )
    budget = replace(budget, deadline=budget.deadline - for_check)
    given_plan, given_bounds = None, []
    with stopping_on_interrupt(budget):
        if start:
            incumbent.offer(start)
        if method.exact and not settings.cold:
            try:
                prepare_start(method, incumbent, budget)
            finally:
                given_plan, given_bounds = incumbent.plan, list(incumbent.bounds)
        given_plan = incumbent.plan
        if not (method.exact and (incumbent.optimal or incumbent.infeasible)):
            budget.progress("running")
            run_search(method, incumbent, budget)
    plan = incumbent.plan or incumbent.past_cap
    result = build_result(
        instance,
        method.name,
        goal,
        to_schedule(instance, plan) if plan else None,
        incumbent.bounds,
        given_bounds,
        online=method.online,
        interrupted=budget.stop.is_set(),
        schedule_from_start=plan is not None and plan is given_plan,
        history=incumbent.history,
        settings=_recorded(settings, goal, method),
    )
    return replace(result, seconds=time.monotonic() - began)


def _run_users_own(
    instance: Instance, method: UsersOwn, goal: Goal, settings: Settings, ask: Ask
) -> Result:
    source_file(method)
    offered = {
        "seed": settings.seed,
        "time_limit": settings.time_limit,
        "iterations": settings.iterations,
    }
    budget, schedule = settings.budget(), None
    details: dict[str, Any] = {}
    with stopping_on_interrupt(budget):
        answer = ask(Question(method, instance, offered))
        details = {"seconds": answer.seconds, "online": answer.online}
        schedule = _completed(instance, answer.content)
    details |= {"interrupted": budget.stop.is_set()}
    return build_result(
        instance, method.name, goal, schedule, settings=_recorded(settings, goal, method), **details
    )


def _completed(instance: Instance, content: Schedule | dict[str, list[str]]) -> Schedule:
    if isinstance(content, Schedule):
        return content
    from gpubalance.evaluation.policies import start_on_given_nodes

    return start_on_given_nodes(instance, content)


def _start_plan(instance: Instance, method: Method, schedule: Schedule) -> Plan:
    if not (isinstance(method, BuiltIn) and method.time_limit):
        raise InputError(f"{method.name} takes no start schedule.")
    if not (verdict := judge(instance, schedule, Budget.starting_now(10))):
        raise InputError(f"the start schedule is not valid: {verdict.summary()}")
    return to_plan(instance, verdict.schedule)


def _recorded(settings: Settings, goal: Goal, method: Method) -> dict[str, Any]:
    plain = str | int | float | bool
    parameters = {k: v if isinstance(v, plain) else repr(v) for k, v in method.parameters.items()}
    extra = {"workers": settings.workers or cores(), "max_makespan": goal.max_makespan}
    return asdict(settings) | extra | {"parameters": parameters}
