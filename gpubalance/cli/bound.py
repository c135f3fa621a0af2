import math

from typer import Context

from gpubalance.cli import options
from gpubalance.cli.output import call, print_json
from gpubalance.schedules.goal import MAKESPAN
from gpubalance.schedules.result import bound_entry, bound_text


def command(
    context: Context,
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

    best = call(bound, context)
    if json:
        facts = bound_entry(best)
        print_json({"bound": facts.pop("value")} | facts)
    elif best.value == math.inf:
        print(f"no schedule can end by {max_makespan}")
    else:
        scope = f"schedules that end by {best.caps[MAKESPAN]}" if best.caps else "all schedules"
        print(f"{best.objective} >= {bound_text(best.value)} over {scope}, by {best.argument}")
