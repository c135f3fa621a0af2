"""The least imbalance under every cap on makespan: for `pareto`, and for a study's references."""

from collections.abc import Callable

from gpubalance.references import strategy
from gpubalance.references.prover import Prover
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.store import Store


def walk_front(store: Store, visit: Callable[[float | None, Budget], bool], budget: Budget) -> bool:
    """Visit caps from none down to the least makespan, each one tick under the last point.

    `visit` narrows the imbalance under a cap, and says whether to go on. False if it did not, or
    if time ran out.
    """
    arrays, cap = store.arrays, None
    while not budget.spent and visit(cap, budget.share(strategy.FRONT_POINT_SHARE)):
        least = store.best_known(IMBALANCE, Goal((IMBALANCE,), cap).caps)
        cap = arrays.time(arrays.ticks(store.best_known(MAKESPAN, {IMBALANCE: least})) - 1)
        if cap < store.best_known(MAKESPAN, {}):
            return True
    return False


def survey(prover: Prover, metrics: Goal, budget: Budget) -> None:
    """References for schedules that are yet to come, whatever their makespans."""
    store, balanced = prover.store, IMBALANCE in metrics.objectives
    alone = metrics.objectives == (MAKESPAN,)
    share = strategy.SURVEY_ONLY_SCHEDULE_SHARE if alone else strategy.SURVEY_SCHEDULE_SHARE
    shortest = Goal((MAKESPAN, IMBALANCE) if balanced else (MAKESPAN,))
    prover.narrow(shortest, budget.share(share), strategy.shares_for_best_known(store.arrays))
    least = [store.best_known(MAKESPAN, {})] if store.checked else []
    for_bounds = budget.share(strategy.SURVEY_BOUNDS_SHARE if balanced else 1)
    prover.narrow_gaps(metrics, least, for_bounds)

    def visit(cap: float | None, share: Budget) -> bool:
        return prover.narrow(Goal((IMBALANCE,), cap), share)

    for_front = budget.share(strategy.SURVEY_FRONT_SHARE)
    if balanced and (store.is_open(IMBALANCE, {}) or not walk_front(store, visit, for_front)):
        caps = [round(time * factor, 3) for time in least for factor in strategy.SURVEY_CAPS]
        prover.narrow_gaps(Goal((IMBALANCE,)), caps, budget)
