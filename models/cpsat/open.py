"""The CP-SAT model for a researcher to extend."""

import math

import numpy as np
from ortools.sat.python import cp_model

from gpubalance.instances.arrays import Arrays
from gpubalance.models.cpsat.model import IntervalModel
from gpubalance.models.cpsat.objectives import OBJECTIVES
from gpubalance.models.cpsat.running import run
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.incumbent import Incumbent


class OpenCpsat:
    """No symmetry breaking and no heuristic's horizon, since a new constraint could defeat them."""

    def __init__(self, arrays: Arrays, objective: str, horizon: int) -> None:
        self.built, self.name = IntervalModel(arrays, np.full(arrays.jobs, horizon)), objective
        self.built.add_energy()
        self.built.add_times()
        self.built.add_devices()
        self.objective = OBJECTIVES[objective](self.built)
        self.built.model.minimize(self.objective.expression)
        # Exactly the latest end, so that a constraint on it means what it says.
        self.built.model.add_max_equality(self.built.makespan, self.built.end)

    def assign(self, job: int, node: int) -> cp_model.IntVar:
        chosen = self.built.assign.get((job, node))
        return self.built.model.new_constant(0) if chosen is None else chosen

    def search(self, budget: Budget, incumbent: Incumbent) -> None:
        self.built.model.minimize(self.objective.expression)
        answer = run(
            self.built.model, budget, lambda found: incumbent.offer(self.built.read(found))
        )
        if answer.infeasible or answer.bound is not None:
            value = math.inf if answer.bound is None else self.objective.least_value(answer.bound)
            incumbent.prove(Bound(self.name, value, "cpsat, as extended", incumbent.goal.caps))
