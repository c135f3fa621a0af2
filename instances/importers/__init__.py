"""Instances from tables, traces and logs. A new format is one file and one line in `FORMATS`."""

import math
import os
import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from gpubalance.instances.errors import InputError, unknown
from gpubalance.instances.files.table import TableSource
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.importers import alibaba_2020, alibaba_2023, gavel, slurm, spreadsheet
from gpubalance.instances.importers.selection import Selection, moment, select
from gpubalance.instances.importers.trace import ImportReport, Sources, Trace
from gpubalance.instances.instance import Instance


class Format(NamedTuple):
    read: Callable[[Sources], Trace]
    arrivals: bool  # whether they are kept by default
    max_duration: float = math.inf


FORMATS = {
    "csv": Format(spreadsheet.read, arrivals=True),
    "slurm": Format(slurm.read, arrivals=True),
    "gavel": Format(gavel.read, arrivals=True),
    "alibaba-2020": Format(alibaba_2020.read, arrivals=False),
    # Run times reach 145 days, so that one pod would set the makespan of almost any sample.
    "alibaba-2023": Format(alibaba_2023.read, arrivals=False, max_duration=3600),
}


def _print_report(report: ImportReport) -> None:
    print(report, file=sys.stderr)


def import_trace(
    format: str,
    jobs: TableSource,
    nodes: TableSource,
    *,
    max_jobs: int | None = None,
    max_nodes: int | None = None,
    seed: int = 0,
    arrivals: bool | None = None,
    compress: float = 1,
    since: float | str | datetime | None = None,
    until: float | str | datetime | None = None,
    max_duration: float | None = None,
    speeds: Mapping[str, float] | None = None,
    columns: Mapping[str, str] | None = None,
    throughputs: PathLike | None = None,
    gpu_sharing: str = "device",
    name: str | None = None,
    report: Callable[[ImportReport], object] = _print_report,
) -> Instance:
    """Build an instance from a table of jobs and a table of nodes.

    Args:
        format: "csv", "slurm", "gavel", "alibaba-2020" or "alibaba-2023".
        jobs: A file, or a DataFrame.
        nodes: A file, or a DataFrame.
        max_jobs: Keep a seeded sample of this many, among those that fit.
        max_nodes: Keep a seeded sample of this many.
        seed: Picks the samples.
        arrivals: Keep arrival times, or else make a batch. By default the Alibaba traces make a
            batch and the others keep them.
        compress: Divide the times between arrivals by this, to raise the load.
        since: Keep jobs that arrived from then on: seconds on the log's clock, or a date.
        until: Keep jobs that arrived before then.
        max_duration: Leave out longer jobs. 3600 for alibaba-2023, and else no limit.
        speeds: For a log without speeds, a speed for each GPU type; 2 halves a duration.
        columns: From your headers to the documented ones.
        throughputs: Gavel's table; by default simulation_throughputs.json beside the trace.
        gpu_sharing: "device" or "pooled".
        name: By default that of the jobs' file.
        report: Takes the account of what was dropped and assumed. By default it is printed to
            standard error.

    Raises:
        InputError: Naming the file, the row and the cause.
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    if throughputs and format != "gavel":
        raise InputError("only the gavel format takes a table of throughputs.")
    chosen = FORMATS[format]
    options = Selection(
        max_jobs,
        max_nodes,
        seed,
        (chosen.arrivals or compress != 1) if arrivals is None else arrivals,
        compress,
        -math.inf if since is None else moment(since),
        math.inf if until is None else moment(until),
        chosen.max_duration if max_duration is None else max_duration,
        speeds or {},
        gpu_sharing,
    )
    trace = chosen.read(Sources(jobs, nodes, columns or {}, throughputs))
    stem = Path(jobs).stem if isinstance(jobs, str | os.PathLike) else format
    instance, account = select(trace, options, name or stem)
    report(account)
    return instance
