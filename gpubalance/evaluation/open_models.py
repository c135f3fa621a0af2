"""The exact models, open to new constraints, and the MILP as a file."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpubalance.evaluation.isolation import Child, Send
from gpubalance.evaluation.methods import BUILT_IN
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.solving import stopping_on_interrupt
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.text import PathLike, replacing
from gpubalance.instances.format import as_instance
from gpubalance.instances.instance import Instance
from gpubalance.instances.units import TIME_SCALE
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.checker import find_violations
from gpubalance.schedules.goal import MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import to_schedule
from gpubalance.schedules.result import Result


class _OpenModel:
    _open: Any

    def __init__(
        self, method: str, instance: Instance | PathLike, objective: str, max_makespan: float | None
    ) -> None:
        self._method, self._instance = method, as_instance(instance)
        goal, coarse = Goal.parse(objective, max_makespan), arrays_of(self._instance)
        if len(goal.objectives) > 1:
            raise InputError(
                "an open model has one objective. To fix the makespan, give max_makespan."
            )
        BUILT_IN[method].needs_own_process(coarse)
        # A new constraint may ask for a start between the instance's own steps.
        self._arrays = coarse.with_tick(
            1 if method == "milp" else math.gcd(coarse.tick, TIME_SCALE)
        )
        horizon = (
            self._arrays.serial_horizon
            if max_makespan is None
            else self._arrays.ticks(max_makespan)
        )
        self._goal, self._horizon = replace(goal, max_makespan=self._arrays.time(horizon)), horizon

    @property
    def model(self) -> Any:
        """The solver's own model, to which constraints are added."""
        return self._open.built.model

    def assign(self, job: str, node: str) -> Any:
        """The variable that is 1 if the job runs on the node; fixed at 0 where it cannot."""
        if node not in self._instance._nodes_by_name:
            raise InputError(f'the instance has no node "{node}".')
        position = self._instance.nodes.index(self._instance.node(node))
        index = np.flatnonzero(self._arrays.node_index == position)
        return self._open.assign(self._job(job), int(index[0]) if len(index) else -1)

    def _job(self, name: str) -> int:
        if name not in self._instance._job_index:
            raise InputError(f'the instance has no job "{name}".')
        return self._instance._job_index[name]

    def _solve(self, budget: Budget, search: Callable[[Incumbent], None]) -> Result:
        began, incumbent = time.monotonic(), Incumbent(self._arrays, self._goal)
        with stopping_on_interrupt(budget):
            search(incumbent)
        plan = incumbent.plan
        schedule = to_schedule(self._instance, plan, self._arrays) if plan else None
        result = build_result(
            self._instance, f"{self._method} (open)", self._goal, schedule, incumbent.bounds
        )
        # The bounds hold for the extended problem only, so none may become a reference.
        return replace(
            result,
            bounds=(),
            seconds=time.monotonic() - began,
            interrupted=budget.stop.is_set(),
            settings={"seed": budget.seed, "max_makespan": self._goal.max_makespan},
        )


class CpsatModel(_OpenModel):
    """The CP-SAT model of an instance. Add constraints to `model`, then `solve`.

    Args:
        instance: An instance or its file.
        objective: "makespan", "imbalance" or "flow".
        max_makespan: The horizon. By default the time that all jobs take one after another.

    Attributes:
        scale: Times in the model are whole numbers: the user's, times this. It is 1 unless the
            instance has fractional times.
    """

    def __init__(
        self,
        instance: Instance | PathLike,
        objective: str = MAKESPAN,
        *,
        max_makespan: float | None = None,
    ) -> None:
        from gpubalance.models.cpsat.open import OpenCpsat

        super().__init__("cpsat", instance, objective, max_makespan)
        self._open = OpenCpsat(self._arrays, self._goal.objectives[0], self._horizon)
        self.scale = TIME_SCALE // self._arrays.tick

    def start(self, job: str) -> Any:
        """The job's start variable."""
        return self._open.built.start[self._job(job)]

    def end(self, job: str) -> Any:
        """The job's end variable."""
        return self._open.built.end[self._job(job)]

    def solve(self, *, time_limit: float = 30, seed: int = 0, workers: int | None = None) -> Result:
        """A checked result. Its status and bound are those of the extended problem."""
        budget = Budget.starting_now(time_limit, None, seed, workers)
        return self._solve(budget, partial(self._open.search, budget))


class PyomoModel(_OpenModel):
    """The MILP of an instance, in the user's time unit. Add constraints to `model`, then `solve`.

    Args:
        instance: An instance or its file.
        objective: "makespan", "imbalance" or "flow".
        max_makespan: The horizon. By default the time that all jobs take one after another; a
            tighter one solves much faster.
    """

    def __init__(
        self,
        instance: Instance | PathLike,
        objective: str = MAKESPAN,
        *,
        max_makespan: float | None = None,
    ) -> None:
        from gpubalance.models.milp.open import OpenMilp

        super().__init__("milp", instance, objective, max_makespan)
        self._open = OpenMilp(arrays_of(self._instance), self._goal.objectives[0], self._horizon)

    def start(self, job: str) -> Any:
        """The job's start variable."""
        return self.model.start[self._job(job)]

    def end(self, job: str) -> Any:
        """The job's end, an expression."""
        return self.model.end[self._job(job)]

    def solve(
        self,
        *,
        solver: str = "highs",
        time_limit: float = 30,
        seed: int = 0,
        workers: int | None = None,
    ) -> Result:
        """A checked result. Its status and bound are those of the extended problem."""
        from gpubalance.models.milp.running import require_solver

        require_solver(solver)
        budget = Budget.starting_now(time_limit, None, seed, workers)
        task = partial(
            _search_alone, self._open, solver, (budget.deadline, None, seed, budget.workers)
        )

        def search(incumbent: Incumbent) -> None:
            with Child(task) as child, suppress(TimeoutError):
                for finding in child.messages(budget.deadline + 0.5):
                    # A solution that leans on the solver's tolerances is no schedule.
                    if isinstance(finding, Bound) or not find_violations(
                        self._instance, to_schedule(self._instance, finding, self._arrays)
                    ):
                        incumbent.take(finding)

        return self._solve(budget, search)


def export(
    instance: Instance | PathLike,
    path: PathLike,
    *,
    objective: str = MAKESPAN,
    max_makespan: float | None = None,
) -> None:
    """Write the MILP as MPS or LP, by the file's ending.

    Jobs are numbered from 0 in the instance's order, and so are the nodes that some job can use.
    """
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in ("mps", "lp"):
        raise InputError(f"{path}: the name must end in .mps or .lp.")
    model = PyomoModel(instance, objective, max_makespan=max_makespan)
    with replacing(path) as scratch:
        model._open.write(str(scratch), kind)


def _search_alone(model: Any, solver: str, limits: tuple[Any, ...], send: Send) -> None:
    model.search(solver, Budget(*limits), send)
