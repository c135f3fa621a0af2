"""Slurm's job log, as `sacct --parsable2` or `--parsable` prints it."""

import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from gpubalance.instances.errors import InputError
from gpubalance.instances.files.table import Row, Table
from gpubalance.instances.importers.selection import moment
from gpubalance.instances.importers.slurm_resources import RESOURCES, parse_tres, read_cluster
from gpubalance.instances.importers.trace import Entry, Sources, Trace, UniqueNames, whole_number
from gpubalance.instances.parts import GPU

_USED = [
    "jobid",
    "jobidraw",
    "alloctres",
    "reqtres",
    "elapsed",
    "elapsedraw",
    "submit",
    "start",
    "end",
    "state",
    "nnodes",
]
_FREE_TEXT = [
    "jobname",
    "comment",
    "admincomment",
    "systemcomment",
    "constraints",
    "workdir",
    "submitline",
    "extra",
]
_NO_TIME = ("", "none", "unknown")
_UNFINISHED = ("RUNNING", "SUSPENDED", "COMPLETING", "CONFIGURING")
_ELAPSED = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d\d(?:\.\d+)?)")


def read(sources: Sources) -> Trace:
    cluster = read_cluster(sources.nodes, dict(sources.columns))
    table = Table(sources.jobs, ["AllocTRES"], rename=sources.columns, quoted=False)
    if "jobidraw" not in table.index:
        table.require(["JobID"], "Add it to sacct's --format.")
    if not {"elapsed", "elapsedraw"} & table.index.keys():
        table.require(["Start", "End"], "Add these, or Elapsed, to sacct's --format.")
    resources = list(dict.fromkeys([*RESOURCES, *cluster.resources]))
    trace, unique = Trace(table.name, resources, cluster.nodes), UniqueNames()
    trace.assume(*cluster.unused)
    trace.assume("a job's totals are spread evenly over its nodes; memory is in GiB")
    if "submit" not in table.index:
        trace.assume("the log has no Submit column, so all jobs arrive at once")
    for row in _aligned(table):
        name = row.text("jobid") or row.text("jobidraw")
        try:
            if reason := _why_no_job(row, name):
                trace.dropped[reason] += 1
            elif (elapsed := _elapsed(row)) <= 0:
                trace.dropped["ran for zero seconds"] += 1
            else:
                trace.entries.append(_entry(row, unique(name), elapsed, trace))
        except InputError as error:
            raise error if str(error).startswith(row.place) else row.error(error) from None
    _require_offered(trace)
    return trace


def _aligned(table: Table) -> Iterator[Row]:
    """sacct does not escape a separator in free text. It can be undone if the text's place is known."""
    width = len(table.headers)
    free = [table.index[column] for column in _FREE_TEXT if column in table.index]
    used = [table.index[column] for column in _USED if column in table.index]
    can_mend = bool(free) and not any(min(free) < index < max(free) for index in used)
    for row in table.uneven_rows():
        surplus = len(row.cells) - width - table.trailing_cells
        if surplus > 0 and can_mend:
            del row.cells[min(free) + 1 : min(free) + 1 + surplus]
        elif surplus > 0 or len(row.cells) < width:
            raise row.error(
                f"it has {len(row.cells)} fields, but the header has {width}. A job name or comment "
                f'may hold a "{table.separator}" or a line break: leave those out of --format.'
            )
        yield row


def _why_no_job(row: Row, name: str) -> str | None:
    has = row.table.index
    if "." in name:
        return "are steps of a job"
    if not row.text("alloctres") or ("start" in has and row.text("start").lower() in _NO_TIME):
        return "never started"
    has_no_end = "end" in has and row.text("end").lower() in _NO_TIME
    if row.text("state").upper() in _UNFINISHED or has_no_end:
        return "are still running"
    return None


def _elapsed(row: Row) -> float:
    if "elapsedraw" in row.table.index:
        return row.number("elapsedraw")
    if "elapsed" not in row.table.index:
        return moment(row.text("end")) - moment(row.text("start"))
    if not (match := _ELAPSED.fullmatch(row.text("elapsed"))):
        raise InputError(f'Elapsed is "{row.text("elapsed")}", not a time like 1-02:03:04.')
    days, hours, minutes, seconds = match.groups("0")
    return ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 + float(seconds)


def _entry(row: Row, name: str, elapsed: float, trace: Trace) -> Entry:
    demand, nodes, ran_on, uneven = _allocation(row.text("alloctres"), whole_number(row, "nnodes"))
    if uneven:
        trace.assumed["GPUs that do not divide among a job's nodes are rounded up"] += 1
    arrival = moment(row.text("submit")) if "submit" in row.table.index else 0
    asked = _asked_types(row.text("reqtres"))
    return Entry(row.line, name, demand, elapsed, arrival, nodes, only_types=asked, ran_on=ran_on)


@lru_cache(maxsize=1 << 14)
def _allocation(text: str, listed_nodes: int) -> tuple[Mapping[str, float], int, str, bool]:
    total = parse_tres(text)
    nodes = total.nodes or listed_nodes or 1
    gpus = math.ceil(total.gpus / nodes)
    demand = {GPU: gpus, "cpu": total.cpus / nodes, "memory": total.memory / nodes}
    return demand, nodes, "".join(total.gpu_types[:1]), total.gpus % nodes > 0


@lru_cache(maxsize=1 << 14)
def _asked_types(text: str) -> tuple[str, ...]:
    return parse_tres(text).gpu_types if ":" in text else ()


def _require_offered(trace: Trace) -> None:
    """A nodes CSV with other headers would otherwise make every job fit nowhere."""
    for resource in RESOURCES[1:]:
        offered = any(node.capacity.get(resource) for node in trace.nodes)
        if not offered and any(entry.demand[resource] for entry in trace.entries):
            raise InputError(f'{trace.source}: jobs ask for "{resource}", which no node has.')
