"""`compare`: the main job."""

import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpubalance.evaluation.comparison import Comparison
from gpubalance.evaluation.isolation import MethodError
from gpubalance.evaluation.methods import BuiltIn, Method, UsersOwn, find_method
from gpubalance.evaluation.notes import arrivals_decide, write_notes
from gpubalance.evaluation.references import References
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.running import GRAPH
from gpubalance.evaluation.solving import Settings, prepare, run_method, stopping_on_interrupt
from gpubalance.evaluation.user_code import ask_once, source_file
from gpubalance.evaluation.warming import warm_up
from gpubalance.instances.examples import example
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.format import as_instance
from gpubalance.instances.instance import Instance
from gpubalance.schedules.bound import strongest
from gpubalance.schedules.budget import Budget, Progress
from gpubalance.schedules.goal import DEFAULT_OBJECTIVE, FLOW, IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import TooLargeError
from gpubalance.schedules.result import Result
from gpubalance.schedules.result_format import as_schedule
from gpubalance.schedules.schedule import Schedule

DEFAULT_METHODS = ("cpsat", "milp", "graph", "lpt", "best-fit", "round-robin")
_TIME_WEIGHTS = {"search": 3.0, "rule": 0.5, "references": 3.0}


@dataclass(frozen=True)
class _Given:
    """A row that is a schedule from elsewhere."""

    name: str
    schedule: Schedule


def compare(
    instance: Instance | PathLike | None = None,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    objective: str | Sequence[str] = DEFAULT_OBJECTIVE,
    max_makespan: float | None = None,
    time_limit: float = 30,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run methods on one instance, prove bounds, and give each method's gaps.

    A method that fails is a row with its reason. Ctrl-C returns what there is so far.

    Args:
        instance: An instance or its file; by default a built-in example.
        methods: Names, your own functions, and schedules from other tools (a .csv or .json file, a
            `Schedule`, a DataFrame). A mapping gives each its label. By default both exact
            models, `graph` and three baselines.
        objective: What the methods minimise, in lexicographic order.
        max_makespan: Every job must end by this time.
        time_limit: Seconds in all, shared among the methods and the bounds.
        seed: For the methods' random choices.
        workers: Cores to use; by default all.
        progress: Called with a short message at each stage.

    Raises:
        InputError: For bad input.
        ContradictionError: If a bound lies above a checked schedule.
    """
    goal, settings = Goal.parse(objective, max_makespan), Settings(time_limit, None, seed, workers)
    rows = _rows(DEFAULT_METHODS if methods is None else methods)
    instance = example() if instance is None else as_instance(instance)
    runnable = [row for row in rows if _is_prepared(row, instance)]
    warm_up(GRAPH)

    budget, references = settings.budget(progress), References(instance)
    results = {row.name: _without_run(instance, row, "skipped", "interrupted.") for row in rows}
    shown = list(dict.fromkeys([MAKESPAN, IMBALANCE, *goal.objectives]))
    with stopping_on_interrupt(budget):
        # Quick rows go first, so that the time that they leave passes on to the searches.
        queue = sorted(
            rows, key=lambda row: (row in runnable, _weight(row), getattr(row, "exact", 0))
        )
        for index, row in enumerate(queue):
            later = sum(map(_weight, queue[index:])) + _TIME_WEIGHTS["references"]
            seconds = budget.remaining * _weight(row) / later
            if not budget.stop.is_set():
                results[row.name] = _run_row(instance, row, goal, settings, seconds, budget)
                references.learn(results[row.name])
        if arrivals_decide(instance, references.best_known(MAKESPAN, {})):
            shown = list(dict.fromkeys([*shown, FLOW, "waiting"]))
        makespans = [result.metrics[MAKESPAN] for result in results.values() if result.metrics]
        references.prove_for([*goal.objectives, *shown], makespans, goal.max_makespan, budget)
    return _tabulate(references, list(results.values()), shown)


def _rows(methods: Sequence[Any] | Mapping[str, Any]) -> list[Method | _Given]:
    if isinstance(methods, Mapping):
        return [replace(_row(method), name=str(label)) for label, method in methods.items()]
    listed = (
        methods.split(",")
        if isinstance(methods, str)
        else [methods]
        if callable(methods)
        else methods
    )
    rows, seen = [], Counter[str]()
    for row in map(_row, listed):
        seen[row.name] += 1
        rows.append(
            replace(row, name=f"{row.name} ({seen[row.name]})") if seen[row.name] > 1 else row
        )
    if not rows:
        raise InputError("there are no methods to compare.")
    return rows


def _row(method: Any) -> Method | _Given:
    if isinstance(method, str | os.PathLike):
        is_file = Path(method).suffix.lower() in (
            ".csv",
            ".tsv",
            ".txt",
            ".json",
        ) and "=" not in str(method)
        return _Given(str(method), as_schedule(method)) if is_file else find_method(str(method))
    if callable(method):
        return find_method(method)
    return _Given(method.method if isinstance(method, Result) else "schedule", as_schedule(method))


def _is_prepared(row: Method | _Given, instance: Instance) -> bool:
    with suppress(TooLargeError):
        if isinstance(row, BuiltIn):
            prepare(row, instance)
        elif isinstance(row, UsersOwn):
            source_file(row)
        return True
    return False


def _weight(row: Method | _Given) -> float:
    is_search = isinstance(row, UsersOwn) or (isinstance(row, BuiltIn) and row.time_limit)
    return _TIME_WEIGHTS["search" if is_search else "rule"]


def _run_row(
    instance: Instance,
    row: Method | _Given,
    goal: Goal,
    settings: Settings,
    seconds: float,
    budget: Budget,
) -> Result:
    began = time.monotonic()
    try:
        if isinstance(row, _Given):
            return build_result(instance, row.name, goal, row.schedule)
        if isinstance(row, BuiltIn) and row.target == GRAPH.target:
            seconds = min(seconds, max(1, len(instance.jobs) ** 2 / 200))
        elif _weight(row) == _TIME_WEIGHTS["rule"]:
            seconds = max(seconds, budget.remaining / 4)  # a rule has nothing to show until it ends
        if isinstance(row, UsersOwn):
            budget.progress(f"{row.name}: running")
        result = run_method(
            instance,
            row,
            goal,
            replace(settings, time_limit=max(seconds, 0.05)),
            lambda stage: budget.progress(f"{row.name}: {stage}"),
            ask=partial(ask_once, patience=budget.remaining / 2),
        )
    except TooLargeError as error:
        return _without_run(instance, row, "skipped", str(error))
    except MethodError as error:
        return replace(
            _without_run(instance, row, "error", str(error)), seconds=time.monotonic() - began
        )
    if result.interrupted:
        budget.stop.set()
    return result


def _without_run(instance: Instance, row: Method | _Given, status: Any, reason: str) -> Result:
    return Result(
        instance.name, row.name, status, reason=reason, online=getattr(row, "online", False)
    )


def _tabulate(references: References, results: list[Result], shown: list[str]) -> Comparison:
    objectives = [name for name in shown if name in (MAKESPAN, IMBALANCE, FLOW)]
    bounds = {
        name: bound for name in objectives if (bound := strongest(references.bounds, name, {}))
    }
    results = [
        replace(result, gaps={name: references.gap(name, result.metrics) for name in bounds})
        if result.metrics
        else result
        for result in results
    ]
    notes = write_notes(references, results, objectives)
    return Comparison(references.instance.name, results, bounds, shown, notes)
