import math

from gpubalance.cli import options
from gpubalance.cli.output import print_json, showing_progress
from gpubalance.schedules.goal import MAKESPAN
from gpubalance.schedules.result import bound_entry, bound_text


def command(
    instance: options.InstanceFile,
    objective: options.OneObjective = MAKESPAN,
    max_makespan: options.MaxMakespan = None,
    time_limit: options.TimeLimit = 10,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Prove a lower bound."""
    from gpubalance.evaluation.bound import bound

    with showing_progress() as progress:
        best = bound(
            instance,
            objective,
            max_makespan=max_makespan,
            time_limit=time_limit,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    if json:
        facts = bound_entry(best)
        print_json({"bound": facts.pop("value")} | facts)
    elif best.value == math.inf:
        print(f"no schedule can end by {max_makespan}")
    else:
        scope = f"schedules that end by {best.caps[MAKESPAN]}" if best.caps else "all schedules"
        print(f"{best.objective} >= {bound_text(best.value)} over {scope}, by {best.argument}")
