"""`pareto`: the front of makespan against imbalance."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gpubalance.evaluation.comparison import text_table
from gpubalance.evaluation.methods import BuiltIn, find_method
from gpubalance.evaluation.results import build_result
from gpubalance.evaluation.running import prepare_start, run_search
from gpubalance.evaluation.solving import Settings, prepare, stopping_on_interrupt
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.format import as_instance
from gpubalance.instances.instance import Instance
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget, Progress, silent
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan, to_schedule
from gpubalance.schedules.result import Result, number

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Front:
    """Schedules that no other beats on both makespan and imbalance.

    Attributes:
        results: The proven points, by rising makespan.
        complete: Whether they are the whole front. Imbalances within 1e-6 count as equal.
        unproven: The best schedules found where time ran out. Others may beat them.
    """

    results: Sequence[Result]
    complete: bool
    unproven: Sequence[Result] = ()

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each point, the unproven ones too: makespan, imbalance, proven."""
        import pandas as pd

        return pd.DataFrame(self._points(), columns=[MAKESPAN, IMBALANCE, "proven"])

    def to_dict(self) -> dict[str, Any]:
        return {
            "complete": self.complete,
            "results": [result.to_dict() for result in self.results],
            "unproven": [result.to_dict() for result in self.unproven],
        }

    def __repr__(self) -> str:
        rows = [
            [number(m), f"{i:.6f}", "yes" if proven else "no"] for m, i, proven in self._points()
        ]
        ending = "This is the whole front." if self.complete else "Time ran out: this is a part."
        return f"{text_table([MAKESPAN, IMBALANCE, 'proven'], rows, left=0)}\n\n{ending}"

    def _points(self) -> list[tuple[float, float, bool]]:
        found = (*self.results, *self.unproven)
        return sorted(
            (r.metrics[MAKESPAN], r.metrics[IMBALANCE], r.status == "optimal") for r in found
        )


def pareto(
    instance: Instance | PathLike,
    *,
    method: str = "cpsat",
    time_limit: float = 60,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Front:
    """The exact front of makespan against imbalance, or the part that is proven in time.

    It proves the point of least makespan, and then walks back from that of least imbalance, each
    time capping the makespan just under the last point's.

    Args:
        instance: An instance or its file.
        method: "cpsat" or "milp".
        time_limit: Seconds in all.
        seed: For the searches' random choices.
        workers: Cores to use; by default all.
        progress: Called with a short message at each point.

    Raises:
        TooLargeError: If the model would be too large to build.
    """
    exact, settings = find_method(method), Settings(time_limit, None, seed, workers)
    if not (isinstance(exact, BuiltIn) and exact.exact):
        raise InputError(f"pareto needs an exact method, cpsat or milp, not {method}.")
    instance = as_instance(instance)
    prepare(exact, instance)
    return find_front(instance, exact, settings.budget(progress))


def find_front(instance: Instance, method: BuiltIn, budget: Budget) -> Front:
    walk, complete = _Walk(instance, method, budget), False
    with stopping_on_interrupt(walk.budget):
        complete = walk.run()
    found = sorted(
        walk.points,
        key=lambda r: (r.makespan, round(r.metrics[IMBALANCE], 7), r.status != "optimal"),
    )
    kept: list[Result] = []
    for result in found:
        if not kept or result.metrics[IMBALANCE] < kept[-1].metrics[IMBALANCE] - 1e-6:
            kept.append(result)
    proven = [result for result in kept if result.status == "optimal"]
    return Front(proven, complete, [result for result in kept if result.status != "optimal"])


class _Walk:
    def __init__(self, instance: Instance, method: BuiltIn, budget: Budget) -> None:
        self.instance, self.method, self.budget = instance, method, budget
        self.arrays = arrays_of(instance)
        self.points: list[Result] = []
        self._findings: list[Plan | Bound] = []

    def run(self) -> bool:
        """True if the whole front is proven."""
        fastest = self._point(Goal((MAKESPAN, IMBALANCE)))
        complete, cap = fastest.status == "optimal", None
        while fastest.metrics and not self.budget.spent:
            point = self._point(Goal((IMBALANCE, MAKESPAN), cap))
            complete &= point.status == "optimal"
            cap = self.arrays.time(self.arrays.ticks(point.metrics[MAKESPAN]) - 1)
            if cap <= fastest.metrics[MAKESPAN]:
                return complete
        return False

    def _point(self, goal: Goal) -> Result:
        self.budget.progress(f"point {len(self.points) + 1}")
        began, budget, incumbent = (
            time.monotonic(),
            self.budget.share(0.5),
            Incumbent(self.arrays, goal),
        )
        for finding in self._findings:
            incumbent.take(finding)
        try:
            prepare_start(self.method, incumbent, replace(budget, progress=silent))
            run_search(self.method, incumbent, budget)
        finally:
            self._findings += [
                f for f in incumbent.findings() if not any(f is g for g in self._findings)
            ]
            schedule = to_schedule(self.instance, incumbent.plan) if incumbent.plan else None
            result = build_result(self.instance, self.method.name, goal, schedule, incumbent.bounds)
            result = replace(
                result,
                seconds=time.monotonic() - began,
                settings={"max_makespan": goal.max_makespan},
            )
            self.points += [result] * bool(schedule)
        return result
