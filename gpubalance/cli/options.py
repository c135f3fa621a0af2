"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

InstanceFile = Annotated[
    Path, Argument(metavar="INSTANCE", help="An instance file.", show_default=False)
]
Objective = Annotated[str, Option(help="makespan, imbalance or flow; or several, in order.")]
OneObjective = Annotated[str, Option(help="makespan, imbalance or flow.")]
MaxMakespan = Annotated[float | None, Option(help="Every job must end by this time.")]
TimeLimit = Annotated[float, Option(help="Seconds in all.")]
Seed = Annotated[int, Option(help="For all random choices.")]
Workers = Annotated[int | None, Option(help="Cores to use; by default all.")]
Json = Annotated[bool, Option("--json", help="Print the same facts as JSON.")]
# `readable=False` only drops a check, which an output such as a pipe may fail.
Out = Annotated[Path | None, Option(help="The file to write.", readable=False)]
Plot = Annotated[
    Path | None,
    Option(help="Draw makespan against imbalance: .png, .pdf or .svg.", readable=False),
]
Scheduler = Annotated[str | None, Option(help="Run on the Dask scheduler at this address.")]
Parallel = Annotated[int | None, Option(help="Local runs at once; by default as the cores allow.")]
