"""`milp`: the exact model, built for one stage at a time and solved."""

import math
from functools import partial

import numpy as np
import pyomo.environ as pyo

from gpubalance.instances.arrays import Arrays
from gpubalance.models.milp import model as equations
from gpubalance.models.milp.model import FlowModel
from gpubalance.models.milp.running import HIGHS, run
from gpubalance.models.milp.solutions import read_plan, set_start
from gpubalance.models.stages import Stage, solve_in_order
from gpubalance.models.symmetry import canonical
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent

_LONGEST_HORIZON = 1e4  # in the model's units: big-M rows lose their meaning when M is large
IMBALANCE_SCALE = 1e3  # lifts 1e-6 well above the solver's tolerances
_SOLVER_MARGIN = 1e-7  # in the model's units: how far a reported bound may overshoot
_RELATIVE_MARGIN = 1e-9


def search(
    arrays: Arrays, goal: Goal, budget: Budget, incumbent: Incumbent, solver: str = HIGHS
) -> None:
    solve_in_order(partial(minimise, solver=solver), "milp", arrays, goal, budget, incumbent)


def build(
    arrays: Arrays, latest_end: np.ndarray, unit: float, with_times: bool = True
) -> FlowModel:
    """The whole problem, with an expression for each objective but none chosen."""
    built = FlowModel(arrays, latest_end, unit)
    equations.add_assignment(built)
    equations.add_devices(built)
    equations.add_imbalance(built)
    if with_times:
        equations.add_times(built)
        equations.add_flows(built)
        equations.add_energy(built)
        equations.add_flow_time(built)
    return built


def minimise(stage: Stage, budget: Budget, solver: str = HIGHS) -> None:
    arrays, latest_end = stage.arrays, stage.latest_ends
    if (arrays.release + arrays.fastest > latest_end).any():
        return stage.prove_infeasible()
    if stage.objective == IMBALANCE and not arrays.resources and stage.start:
        return stage.prove(0.0)
    built = build(arrays, latest_end, max(1, stage.horizon / _LONGEST_HORIZON), stage.needs_times)
    equations.break_symmetry(built)
    m, per_user_unit = built.model, 1 / (built.unit * arrays.tick_length)
    if stage.needs_times:
        m.makespan.setlb(stage.least_makespan / built.unit)
    m.caps = pyo.ConstraintList()
    if IMBALANCE in stage.caps and arrays.resources:
        m.caps.add(
            IMBALANCE_SCALE * m.imbalance <= IMBALANCE_SCALE * (stage.caps[IMBALANCE] + 1e-8)
        )
    if FLOW in stage.caps:
        m.caps.add(m.flow <= (stage.caps[FLOW] * (1 + 1e-12) + 1e-8) * per_user_unit)
    scale = IMBALANCE_SCALE if stage.objective == IMBALANCE else 1
    m.objective = pyo.Objective(expr=scale * getattr(m, stage.objective))
    if stage.start:
        set_start(built, canonical(arrays, stage.start))
    if not budget.spent:
        run(
            m,
            solver,
            budget,
            absolute_gap=least_step(built, stage.objective) / 2,
            warm=stage.start is not None,
            on_solution=lambda value: stage.incumbent.offer(read_plan(built, value)),
            on_bound=lambda bound: stage.prove(safe_bound(built, stage.objective, bound / scale)),
        )


def safe_bound(built: FlowModel, objective: str, reported: float) -> float:
    """A solver's bound in the user's units, less its tolerance, and up to the next possible value."""
    if reported == math.inf:
        return reported
    value = max(0.0, reported - _SOLVER_MARGIN - _RELATIVE_MARGIN * abs(reported))
    if objective == IMBALANCE:
        return value
    # Whole ticks make the makespan, and the weighted sum of the ends, whole numbers of steps.
    margin_steps = value / least_step(built, objective)
    steps = math.ceil(margin_steps - min(0.01, 1e-5 / least_step(built, objective)))
    if objective == MAKESPAN:
        return built.arrays.time(steps)
    return steps * least_step(built, objective) * built.unit * built.arrays.tick_length


def least_step(built: FlowModel, objective: str) -> float:
    """The least difference that matters, in the units of the model's objective."""
    if objective == IMBALANCE:
        return 1e-6 * IMBALANCE_SCALE / 2
    weight = built.arrays.weight
    return (
        1 / built.unit if objective == MAKESPAN else math.gcd(*weight) / weight.sum() / built.unit
    )
