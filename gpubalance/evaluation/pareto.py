"""`pareto`: the front of makespan against imbalance."""

import time
from contextlib import suppress
from dataclasses import replace

from gpubalance.evaluation.front import Front
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.errors import InputError, TooLargeError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.instance import Instance
from gpubalance.instances.reader import as_instance
from gpubalance.methods.built_in import BuiltIn
from gpubalance.methods.registry import find_method
from gpubalance.methods.result_builder import build_result
from gpubalance.references import strategy
from gpubalance.references.band import SAME_IMBALANCE, band_of, is_closed
from gpubalance.references.curve import fill_curve, ladder_of_caps
from gpubalance.references.front import walk_front
from gpubalance.references.prover import Prover
from gpubalance.schedules.budget import Budget, Progress, silent
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import to_schedule
from gpubalance.schedules.result import Result

_BY_MAKESPAN, _BY_IMBALANCE = (MAKESPAN, IMBALANCE), (IMBALANCE, MAKESPAN)
# Each share is of the time that is left.
_FIRST_POINT_SHARE = 0.2  # on an instance that is unlikely to get its exact front
_MAKESPAN_BOUND_SHARE = 0.05
_LADDER_SHARE = 0.85  # the rest fills in the proven curve
_CURVE_STEPS = 32


def pareto(
    instance: Instance | PathLike,
    *,
    method: str = "cpsat",
    time_limit: float = 60,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Front:
    """The front of makespan against imbalance: exact where time allows, and else a band.

    It proves the point of least makespan, and then walks back from that of least imbalance, each
    time capping the makespan just under the last point's. If a point stays unproven, it searches
    and bounds under a ladder of caps instead.

    Args:
        instance: An instance or its file.
        method: The exact model, "cpsat" or "milp". A large instance does without it.
        time_limit: Seconds in all.
        seed: For the searches' random choices.
        workers: Cores to use; by default all.
        progress: Called with a short message at each point.
    """
    exact, limits = find_method(method), Budget.of(time_limit, None, seed, workers, progress)
    if not (isinstance(exact, BuiltIn) and exact.kind == "exact"):
        raise InputError(f"pareto needs an exact method, cpsat or milp, not {method}.")
    instance = as_instance(instance)
    with suppress(TooLargeError):
        exact.prepare(arrays_of(instance))
    return find_front(Prover(instance, exact), limits)


def find_front(prover: Prover, limits: Budget) -> Front:
    store, budget, reached_end = prover.store, limits.restarted(), False
    visited: dict[Goal, float] = {}
    with budget.stopping_on_interrupt():
        reached_end = _walk(prover, visited, budget)
        if not (reached_end or budget.stop.is_set()):
            _narrow_band(prover, budget)

    walked = [_point(prover, prover.model.name, *each) for each in visited.items() if store.checked]
    points = [point for point in walked if point.status == "optimal"]
    complete, band = reached_end and len(points) == len(walked), band_of(store)
    if not complete:
        seconds = time.monotonic() - budget.began
        goals = (Goal(_BY_IMBALANCE, point.makespan) for point in band.achieved)
        points += [_point(prover, "pareto", goal, seconds) for goal in goals]
    kept = _undominated(points)
    proven = [point for point in kept if point.status == "optimal"]
    unproven = [point for point in kept if point.status != "optimal"]
    return Front(proven, complete or (is_closed(band) and not unproven), unproven, band)


def _walk(prover: Prover, visited: dict[Goal, float], budget: Budget) -> bool:
    """True if it proves the whole front. `visited` gets each goal's seconds, even after Ctrl-C."""
    arrays = prover.store.arrays

    def visit(cap: float | None, share: Budget, order: tuple[str, ...] = _BY_IMBALANCE) -> bool:
        budget.progress(f"point {len(visited) + 1}")
        goal, shares = Goal(order, cap), strategy.shares_for_schedule(arrays, order[0])
        if arrays.jobs > strategy.MOST_MODELLED_JOBS:
            shares = strategy.shares_for_best_known(arrays)
        try:
            return prover.narrow(goal, replace(share, progress=silent), shares)
        finally:
            visited[goal] = time.monotonic() - share.began

    first = strategy.FRONT_POINT_SHARE if arrays.jobs <= strategy.EASY_JOBS else _FIRST_POINT_SHARE
    return visit(None, budget.share(first), _BY_MAKESPAN) and walk_front(
        prover.store, visit, budget
    )


def _narrow_band(prover: Prover, budget: Budget) -> None:
    store, quiet = prover.store, replace(budget, progress=silent)
    budget.progress("bounding makespan")
    prover.narrow(Goal((MAKESPAN,)), quiet.share(_MAKESPAN_BOUND_SHARE))
    budget.progress("narrowing imbalance under each cap")
    prover.narrow_gaps(Goal((IMBALANCE,)), ladder_of_caps(store), quiet.share(_LADDER_SHARE))
    budget.progress("filling in the proven curve")
    fill_curve(prover, [point.makespan for point in band_of(store).achieved], _CURVE_STEPS, quiet)


def _point(prover: Prover, method: str, goal: Goal, seconds: float) -> Result:
    """By all that was found, also after this goal was left."""
    instance, plan = prover.instance, Incumbent(prover.store, goal).plan
    assert plan
    schedule, settings = to_schedule(instance, plan), {"max_makespan": goal.max_makespan}
    result = build_result(instance, method, goal, schedule, prover.store.bounds)
    return replace(result, seconds=seconds, settings=settings)


def _undominated(points: list[Result]) -> list[Result]:
    kept: list[Result] = []
    points.sort(key=lambda r: (r.makespan, round(r.metrics[IMBALANCE], 7), r.status != "optimal"))
    for point in points:
        if not kept or point.metrics[IMBALANCE] < kept[-1].metrics[IMBALANCE] - SAME_IMBALANCE:
            kept.append(point)
    return kept
