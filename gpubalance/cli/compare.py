from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gpubalance.cli import options
from gpubalance.cli.output import print_json, showing_progress
from gpubalance.schedules.goal import DEFAULT_OBJECTIVE


def command(
    instance: Annotated[
        Path | None, Argument(help="An instance file; by default an example.")
    ] = None,
    methods: Annotated[
        str | None, Option(help="Names, file.py:function or schedule files, with commas.")
    ] = None,
    objective: options.Objective = DEFAULT_OBJECTIVE,
    max_makespan: options.MaxMakespan = None,
    time_limit: options.TimeLimit = 30,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Measure methods against proven bounds: the main job."""
    from gpubalance.evaluation.compare import compare

    with showing_progress() as progress:
        comparison = compare(
            instance,
            None
            if methods is None
            else [name.strip() for name in methods.split(",") if name.strip()],
            objective=objective,
            max_makespan=max_makespan,
            time_limit=time_limit,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    print_json(comparison.to_dict()) if json else print(comparison)
    raise Exit(0 if any(result.metrics for result in comparison) else 1)
