"""`bound`: the best proven lower bound."""

import math

from gpubalance.instances.errors import InputError
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.instance import Instance
from gpubalance.instances.reader import as_instance
from gpubalance.references.prover import Prover
from gpubalance.schedules.bound import Bound, rules_out
from gpubalance.schedules.budget import Budget, Progress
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
    limits = Budget.of(time_limit, None, seed, workers, progress)
    prover, name = Prover(as_instance(instance)), goal.objectives[0]
    with limits.stopping_on_interrupt():
        prover.narrow(goal, limits.restarted())
    if name != MAKESPAN and rules_out(prover.store.bounds, goal.caps):
        return Bound(name, math.inf, "no schedule meets the cap", goal.caps)
    return prover.store.bound(name, goal.caps) or Bound(name, 0, "none")
