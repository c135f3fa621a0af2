from typing import Annotated

from typer import Context, Exit, Option

from gpubalance.cli import options
from gpubalance.cli.output import call, print_json
from gpubalance.cli.picture import safeguarded_picture, save_pareto


def command(
    context: Context,
    instance: options.InstanceFile,
    method: Annotated[str, Option(help="cpsat or milp.")] = "cpsat",
    time_limit: options.TimeLimit = 60,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
    plot: options.Plot = None,
) -> None:
    """Prove the front of makespan against imbalance, or a band that holds it."""
    from gpubalance.evaluation.pareto import pareto

    with safeguarded_picture(plot):
        front = call(pareto, context)
        print_json(front.to_dict()) if json else print(front)
        save_pareto(front, plot)
    raise Exit(0 if front.results or front.unproven else 1)
