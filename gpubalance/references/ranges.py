"""Which optima a table's gaps depend on, and how much of the prover's time each deserves."""

import math
from collections.abc import Sequence

from gpubalance.heuristics.graph.slack import leaves_no_slack
from gpubalance.references.strategy import TIGHT_CAP_WEIGHT, WIDE_RANGE
from gpubalance.schedules.bound import rules_out
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.store import Store


def ranges_to_narrow(shown: Goal, makespans: Sequence[float]) -> list[Goal]:
    """Tight caps come first, since their schedules serve the looser ones too."""
    goals = [Goal((MAKESPAN,))]
    if FLOW in shown.objectives:
        goals += [Goal((FLOW,), cap) for cap in dict.fromkeys([None, shown.max_makespan])]
    if IMBALANCE in shown.objectives:
        goals += [Goal((IMBALANCE,), cap) for cap in (None, *sorted(set(makespans)))]
    return goals


def is_shown(goal: Goal, shown: Goal) -> bool:
    """Imbalance with no cap is only the bound of last resort, unless it is the first objective."""
    return goal != Goal((IMBALANCE,)) or shown.objectives[0] == IMBALANCE


def time_weight(store: Store, goal: Goal, shown: Goal) -> float:
    """From 0 for a proven optimum to 1 for a wide range."""
    objective = goal.objectives[0]
    if not (is_shown(goal, shown) and store.is_open(objective, goal.caps)):
        return 0.0
    if rules_out(store.bounds, goal.caps):
        return 0.0
    least, best = (
        float(store.bound(objective, goal.caps) or 0),
        store.best_known(objective, goal.caps),
    )
    width = best - least if objective == IMBALANCE else best / least - 1 if least else math.inf
    is_tight = objective == IMBALANCE and leaves_no_slack(store, goal.caps, goal)
    return math.sqrt(min(width / WIDE_RANGE[objective], 1)) * (TIGHT_CAP_WEIGHT if is_tight else 1)
