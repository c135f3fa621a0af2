"""`cpsat`: the exact model, built for one stage at a time and solved."""

import math
import threading
from contextlib import suppress
from functools import partial

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.models.cpsat.model import IntervalModel
from gpubalance.models.cpsat.objectives import OBJECTIVES, Objective
from gpubalance.models.cpsat.running import run
from gpubalance.models.stages import Stage, solve_in_order
from gpubalance.models.symmetry import canonical
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent

# At 1,000 jobs the full presolve outlasts a usual time limit, and leaves no bound at all.
_HEAVY_PAIRS = 5000
_LIGHT_PRESOLVE = {"cp_model_probing_level": 0, "symmetry_level": 0, "max_presolve_iterations": 1}


class _OutOfTimeError(Exception):
    pass


def search(arrays: Arrays, goal: Goal, budget: Budget, incumbent: Incumbent) -> None:
    solve_in_order(minimise, "cpsat", arrays, goal, budget, incumbent)


def minimise(stage: Stage, budget: Budget, relaxed: bool = False) -> None:
    """Solve one stage. If `relaxed`, only energy rows stand in for time: that gives just a bound."""
    with suppress(_OutOfTimeError):
        built, objective = _build(stage, budget, with_times=stage.needs_times and not relaxed)
        _solve(stage, built, objective, budget, relaxed)


def _build(stage: Stage, budget: Budget, with_times: bool) -> tuple[IntervalModel, Objective]:
    built = IntervalModel(stage.arrays, stage.latest_ends, partial(_stop_if_spent, budget))
    if stage.needs_times:
        built.add_energy()
        built.model.add(built.makespan >= stage.least_makespan)
    if with_times:
        built.add_times()
        built.add_devices()
    built.break_symmetry()
    for name, cap in stage.caps.items():
        if name != MAKESPAN:  # which is the horizon
            capped = OBJECTIVES[name](built)
            built.model.add(capped.expression <= capped.most_integer(name, cap))
    objective = OBJECTIVES[stage.objective](built)
    built.model.minimize(objective.expression)
    if stage.start:
        built.hint(canonical(stage.arrays, stage.start))
    _stop_if_spent(budget)
    return built, objective


def _solve(
    stage: Stage, built: IntervalModel, objective: Objective, budget: Budget, relaxed: bool
) -> None:
    lock = threading.Lock()  # the two callbacks may come from different workers

    def on_solution(solution: np.ndarray) -> None:
        with lock:
            if not relaxed:
                stage.incumbent.offer(built.read(solution))

    def on_bound(bound: float) -> None:
        with lock:
            if math.isfinite(bound):
                stage.prove(objective.least_value(math.floor(bound - abs(bound) * 2**-50 + 1e-3)))

    settings = _LIGHT_PRESOLVE if len(built.assign) > _HEAVY_PAIRS else {}
    answer = run(built.model, budget, on_solution, on_bound, **settings)
    if answer.infeasible:
        stage.prove_infeasible()
    elif answer.bound is not None:
        stage.prove(objective.least_value(answer.bound))


def _stop_if_spent(budget: Budget) -> None:
    if budget.spent:
        raise _OutOfTimeError
