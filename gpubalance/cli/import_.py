from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from gpubalance.cli import options
from gpubalance.cli.output import call, deliver
from gpubalance.instances.errors import InputError
from gpubalance.instances.files.safeguard import safeguarded
from gpubalance.instances.importers import FORMATS, import_trace


def command(
    context: Context,
    format: Annotated[str, Argument(help=", ".join(FORMATS))],
    jobs: Annotated[Path, Option(help="The table or log of jobs.")],
    nodes: Annotated[Path, Option(help="The table or list of nodes.")],
    max_jobs: Annotated[int | None, Option(help="Keep a seeded sample of this many jobs.")] = None,
    max_nodes: Annotated[
        int | None, Option(help="Keep a seeded sample of this many nodes.")
    ] = None,
    seed: options.Seed = 0,
    arrivals: Annotated[
        bool | None,
        Option("--arrivals/--batch", help="Keep arrivals, or release all at 0 as for Alibaba."),
    ] = None,
    compress: Annotated[float, Option(help="Divide the times between arrivals by this.")] = 1,
    since: Annotated[str | None, Option(help="Keep arrivals from this date or second on.")] = None,
    until: Annotated[str | None, Option(help="Keep arrivals before this date or second.")] = None,
    max_duration: Annotated[
        float | None, Option(help="Leave out longer jobs. 3600 for alibaba-2023; inf lifts it.")
    ] = None,
    speed: Annotated[
        list[str] | None, Option(help="TYPE=FACTOR, for a log without speeds. Repeat it.")
    ] = None,
    column: Annotated[
        list[str] | None, Option(help="YOURS=OURS, or YOURS=ignore. Repeat it.")
    ] = None,
    throughputs: Annotated[
        Path | None, Option(help="Gavel's table; by default beside the trace.")
    ] = None,
    gpu_sharing: Annotated[str, Option(help="device or pooled.")] = "device",
    out: options.Out = None,
) -> None:
    """Build an instance from tables, a trace or a job log."""
    try:
        speeds = {name: float(factor) for name, factor in _pairs("--speed", speed).items()}
    except ValueError:
        raise InputError(f"--speed takes TYPE=FACTOR, such as A100=2.5, not {speed}.") from None
    with safeguarded(out):
        deliver(call(import_trace, context, speeds=speeds, columns=_pairs("--column", column)), out)


def _pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    parts = [text.rpartition("=") for text in texts or ()]
    if not all(name and value for name, _, value in parts):
        raise InputError(f"{flag} takes NAME=VALUE, not {texts}.")
    return {name.strip(): value.strip() for name, _, value in parts}
