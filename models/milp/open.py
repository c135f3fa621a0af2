"""The Pyomo model for a researcher to extend or export. Its times are in the user's units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.environ as pyo

from gpubalance.instances.arrays import Arrays
from gpubalance.instances.files.errors import InputError
from gpubalance.models.milp.running import run
from gpubalance.models.milp.search import IMBALANCE_SCALE, build, least_step, safe_bound
from gpubalance.models.milp.solutions import read_choices
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN
from gpubalance.schedules.plan import Plan


class OpenMilp:
    """No symmetry breaking and no heuristic's horizon, since a new constraint could defeat them."""

    def __init__(self, arrays: Arrays, objective: str, horizon: int) -> None:
        if (arrays.release + arrays.fastest > horizon).any():
            raise InputError(f"some job cannot end by {arrays.time(horizon)}, even on its own.")
        self.built = build(arrays, np.full(arrays.jobs, horizon), unit=1 / arrays.tick_length)
        self.name, self.caps = objective, {MAKESPAN: arrays.time(horizon)}
        model = self.built.model
        model.name = "gpubalance"
        model.objective = pyo.Objective(expr=getattr(model, objective))
        model.never = pyo.Var(bounds=(0, 0))

    def assign(self, job: int, node: int) -> Any:
        model = self.built.model
        return model.assign[job, node] if (job, node) in model.assign else model.never  # noqa: SIM401

    def write(self, path: str, kind: str) -> None:
        self.built.model.write(path, format=kind, io_options={"symbolic_solver_labels": True})

    def search(self, solver: str, budget: Budget, report: Callable[[Plan | Bound], None]) -> None:
        """Starts are taken as solved: moving them earlier could break the new constraints."""
        built, scale = self.built, IMBALANCE_SCALE if self.name == IMBALANCE else 1
        built.model.objective.set_value(scale * getattr(built.model, self.name))
        built.model.objective.sense = pyo.minimize

        def on_bound(bound: float) -> None:
            value = safe_bound(built, self.name, bound / scale)
            report(Bound(self.name, value, "milp, as extended", self.caps))

        gap = least_step(built, self.name) / 2
        run(
            built.model,
            solver,
            budget,
            gap,
            False,
            lambda v: report(read_choices(built, v)),
            on_bound,
        )
