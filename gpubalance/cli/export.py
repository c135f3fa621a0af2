from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from gpubalance.cli import options
from gpubalance.instances.files.safeguard import safeguarded, save_or_rescue
from gpubalance.schedules.goal import MAKESPAN


def command(
    instance: options.InstanceFile,
    out: Annotated[Path, Option(help="The file to write: .mps or .lp.", readable=False)],
    objective: options.OneObjective = MAKESPAN,
    max_makespan: options.MaxMakespan = None,
) -> None:
    """Write the MILP as MPS or LP."""
    from gpubalance.evaluation.open_models import export

    with safeguarded(out):
        save_or_rescue(
            out, partial(export, instance, objective=objective, max_makespan=max_makespan)
        )
