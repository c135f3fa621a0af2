"""`pareto`: the front of makespan against imbalance."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from gpubalance.evaluation.gap_table import text_table
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.instance import Instance
from gpubalance.instances.reader import as_instance
from gpubalance.methods.built_in import BuiltIn
from gpubalance.methods.registry import find_method
from gpubalance.methods.result_builder import build_result
from gpubalance.references.front import walk_front
from gpubalance.references.prover import Prover
from gpubalance.references.strategy import FRONT_POINT_SHARE, shares_for_schedule
from gpubalance.schedules.budget import Budget, Progress, silent
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import to_schedule
from gpubalance.schedules.result import Result, number

if TYPE_CHECKING:
    import pandas as pd

_BY_IMBALANCE = (IMBALANCE, MAKESPAN)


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
        rows = [[number(m), f"{i:.6f}", "yes" if sure else "no"] for m, i, sure in self._points()]
        ending = "This is the whole front." if self.complete else "Time ran out: this is a part."
        return f"{text_table([MAKESPAN, IMBALANCE, 'proven'], rows, left=0)}\n\n{ending}"

    def _points(self) -> list[tuple[float, float, bool]]:
        found = (*self.results, *self.unproven)
        points = ((r.metrics[MAKESPAN], r.metrics[IMBALANCE], r.status == "optimal") for r in found)
        return sorted(points)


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
    exact, limits = find_method(method), Budget.of(time_limit, None, seed, workers, progress)
    if not (isinstance(exact, BuiltIn) and exact.kind == "exact"):
        raise InputError(f"pareto needs an exact method, cpsat or milp, not {method}.")
    instance = as_instance(instance)
    exact.prepare(arrays_of(instance))
    return find_front(Prover(instance, exact), limits)


def find_front(prover: Prover, limits: Budget) -> Front:
    store, budget, reached_end = prover.store, limits.restarted(), False
    seconds: dict[Goal, float] = {}

    def visit(cap: float | None, share: Budget, order: tuple[str, ...] = _BY_IMBALANCE) -> bool:
        budget.progress(f"point {len(seconds) + 1}")
        goal, share = Goal(order, cap), replace(share, progress=silent)
        try:
            prover.narrow(goal, share, shares_for_schedule(store.arrays, order[0]))
        finally:
            seconds[goal] = time.monotonic() - share.began
        return bool(store.checked)

    with budget.stopping_on_interrupt():
        if visit(None, budget.share(FRONT_POINT_SHARE), (MAKESPAN, IMBALANCE)):
            reached_end = walk_front(store, visit, budget)
    points = [_point(prover, *visited) for visited in seconds.items() if store.checked]
    kept = _undominated(points)
    proven = [point for point in kept if point.status == "optimal"]
    complete = reached_end and all(point.status == "optimal" for point in points)
    return Front(proven, complete, [point for point in kept if point.status != "optimal"])


def _point(prover: Prover, goal: Goal, seconds: float) -> Result:
    """By all that the walk has found, also after it left this goal."""
    instance, plan = prover.instance, Incumbent(prover.store, goal).plan
    assert plan
    schedule, settings = to_schedule(instance, plan), {"max_makespan": goal.max_makespan}
    result = build_result(instance, prover.model.name, goal, schedule, prover.store.bounds)
    return replace(result, seconds=seconds, settings=settings)


def _undominated(points: list[Result]) -> list[Result]:
    kept: list[Result] = []
    points.sort(key=lambda r: (r.makespan, round(r.metrics[IMBALANCE], 7), r.status != "optimal"))
    for point in points:
        if not kept or point.metrics[IMBALANCE] < kept[-1].metrics[IMBALANCE] - 1e-6:
            kept.append(point)
    return kept
