"""Gavel's traces, with its table of measured throughputs on each GPU type."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpubalance.instances.errors import InputError
from gpubalance.instances.files.table import Row, Table
from gpubalance.instances.files.text import read_text
from gpubalance.instances.importers.spreadsheet import read_nodes
from gpubalance.instances.importers.trace import Entry, Sources, Trace, whole_number
from gpubalance.instances.parts import GPU

# Gavel has written both layouts.
_SHORT = "job_type command num_steps_arg needs_data_dir total_steps arrival_time scale_factor"
_LONG = (
    "job_type command working_directory num_steps_arg needs_data_dir total_steps scale_factor "
    "priority_weight slo arrival_time"
)


def read(sources: Sources) -> Trace:
    if str(sources.nodes).endswith(".json"):
        raise InputError(
            f"{sources.nodes}: a Gavel trace has no cluster, so the nodes are a CSV file of name, "
            "gpu_type, gpu, count. The table of throughputs goes to --throughputs."
        )
    cluster, table = read_nodes(sources.nodes, sources.columns), _jobs_table(sources)
    path, throughputs = _throughputs(sources)
    types = list(dict.fromkeys(node.gpu_type for node in cluster.nodes if node.capacity.get(GPU)))
    if not any(gpu_type.lower() in throughputs for gpu_type in types):
        raise InputError(f"{path}: it has {', '.join(throughputs)}, but no node has such GPUs.")
    largest = max(int(n.capacity[GPU]) for n in cluster.nodes if n.gpu_type.lower() in throughputs)
    trace = Trace(table.name, cluster.resources, cluster.nodes)
    trace.assume(
        *cluster.unused, "a job needs only GPUs, and runs for its steps / its throughput alone"
    )
    trace.assume(
        *(
            f"no job runs on {t}, which has no throughputs"
            for t in types
            if t.lower() not in throughputs
        )
    )
    for index, row in enumerate(table):
        scale, steps = whole_number(row, "scale_factor"), row.number("total_steps")
        per_node = max((g for g in range(1, min(scale, largest) + 1) if scale % g == 0), default=1)
        speeds = {t: _speed(throughputs, t, row, scale, scale > per_node, str(path)) for t in types}
        if all(speed is None for speed in speeds.values()):
            trace.dropped["have no throughput for their model and scale"] += 1
        elif not any(speeds.values()) or steps <= 0:
            trace.dropped["have zero throughput on every GPU type, or no steps"] += 1
        else:
            durations = {
                t: max(round(steps / speed, 3), 0.001) for t, speed in speeds.items() if speed
            }
            name, weight = (
                f"{index}: {row.text('job_type')}",
                row.optional_number("priority_weight") or 1,
            )
            arrival, nodes = row.number("arrival_time"), scale // per_node
            trace.entries.append(
                Entry(row.line, name, {GPU: per_node}, durations, arrival, nodes, weight=weight)
            )
    return trace


def _jobs_table(sources: Sources) -> Table:
    try:
        return Table(sources.jobs, _LONG.split(), headerless=_LONG.split())
    except InputError:
        return Table(sources.jobs, _SHORT.split(), headerless=_SHORT.split())


def _throughputs(sources: Sources) -> tuple[Path, dict[str, Any]]:
    beside = Path(sources.jobs if isinstance(sources.jobs, str | os.PathLike) else "").parent
    path = Path(sources.throughputs or beside / "simulation_throughputs.json")
    if not sources.throughputs and not path.exists():
        raise InputError(f"there is no {path}. Name Gavel's table with --throughputs.")
    text = read_text(path)
    try:
        return path, {gpu_type.lower(): table for gpu_type, table in json.loads(text).items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a table of throughputs by GPU type: {error}") from None


def _speed(
    throughputs: Mapping[str, Any],
    gpu_type: str,
    row: Row,
    scale: int,
    spans_nodes: bool,
    path: str,
) -> float | None:
    """Steps a second when it runs alone. Across nodes, that is the unconsolidated figure."""
    name, key = gpu_type.lower(), repr((row.text("job_type"), scale))
    if spans_nodes and f"{name}_unconsolidated" in throughputs:
        name += "_unconsolidated"
    try:
        entry = throughputs.get(name, {}).get(key)
        return None if entry is None else float(entry["null"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f'{path}: {name}, {key} has no number under "null".') from None
