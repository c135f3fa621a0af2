"""`bound`: the best proven lower bound."""

import math

from gpubalance.evaluation.references import References
from gpubalance.evaluation.running import GRAPH
from gpubalance.evaluation.solving import stopping_on_interrupt
from gpubalance.evaluation.warming import warm_up
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.format import as_instance
from gpubalance.instances.instance import Instance
from gpubalance.schedules.bound import Bound, rules_out, strongest
from gpubalance.schedules.budget import Budget, Progress, check_limits
from gpubalance.schedules.goal import MAKESPAN, Goal


def bound(
    instance: Instance | PathLike,
    objective: str = MAKESPAN,
    *,
    max_makespan: float | None = None,
    time_limit: float = 10,
    seed: int = 0,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Bound:
    """Climb a ladder of arguments while time remains, and return the strongest bound.

    Args:
        instance: An instance or its file.
        objective: "makespan", "imbalance" or "flow".
        max_makespan: Bound only the schedules that end by this time.
        time_limit: Seconds. It stops sooner once the bound is the optimum.
        seed: For the searches' random choices.
        workers: Cores to use; by default all.
        progress: Called with a short message at each stage.

    Returns:
        The value, the argument that won, and the scope. The value is infinite if no schedule
        meets `max_makespan`.
    """
    goal = Goal.parse(objective, max_makespan)
    if len(goal.objectives) > 1:
        raise InputError("a bound is on one objective. To fix the makespan, give max_makespan.")
    check_limits(time_limit, None, seed, workers)
    references, name = References(as_instance(instance)), goal.objectives[0]
    warm_up(GRAPH)
    budget = Budget.starting_now(time_limit, None, seed, workers, progress)
    with stopping_on_interrupt(budget):
        references.prove(name, max_makespan, budget)
    if name != MAKESPAN and rules_out(references.bounds, goal.caps):
        return Bound(name, math.inf, "no schedule meets the cap", goal.caps)
    return strongest(references.bounds, name, goal.caps) or Bound(name, 0, "none")
