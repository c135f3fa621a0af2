"""Slurm's notations for trackable and generic resources, and its list of nodes."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

from gpubalance.instances.errors import InputError, located
from gpubalance.instances.files.table import TableSource
from gpubalance.instances.files.text import read_text
from gpubalance.instances.importers.spreadsheet import Cluster, read_nodes
from gpubalance.instances.parts import GPU, Node

RESOURCES = [GPU, "cpu", "memory"]
_GIB = {"K": 2.0**-20, "": 2.0**-10, "M": 2.0**-10, "G": 1.0, "T": 2.0**10, "P": 2.0**20}


class Tres(NamedTuple):
    """Totals over all of a job's nodes."""

    gpus: float
    cpus: float
    memory: float  # GiB
    nodes: int
    gpu_types: tuple[str, ...]


def parse_tres(text: str) -> Tres:
    """`cpu=8,mem=24G,node=1,gres/gpu=2,gres/gpu:a100=2`: the typed count repeats the plain one."""
    try:
        values = dict(part.strip().split("=") for part in text.lower().split(",") if part.strip())
    except ValueError:
        raise InputError(f'"{text}" is not a list like cpu=8,mem=24G,node=1.') from None
    typed = {k.split(":")[1]: _count(v) for k, v in values.items() if k.startswith("gres/gpu:")}
    gpus = _count(values["gres/gpu"]) if "gres/gpu" in values else sum(typed.values())
    cpus, nodes = _count(values.get("cpu", "0")), int(_count(values.get("node", "0")))
    return Tres(gpus, cpus, _gib(values.get("mem", "0")), nodes, tuple(typed))


def read_cluster(source: TableSource, columns: dict[str, str]) -> Cluster:
    """From `scontrol show node`, with or without --oneliner, or from the nodes CSV."""
    text = read_text(source) if isinstance(source, str | os.PathLike) else ""
    records = re.split(r"^[ \t]*NodeName=", text, flags=re.MULTILINE)[1:]
    if not records:
        return read_nodes(source, columns)
    with located(source):
        return Cluster(RESOURCES, [_node(f"NodeName={record}") for record in records], [])


def _node(record: str) -> Node:
    # Reversed, so that free text such as Reason, which comes last, cannot override a field.
    fields = dict(reversed(re.findall(r"(?:^|\s)(\w+)=(\S*)", record)))
    with located(f'node "{fields["NodeName"]}"'):
        configured = parse_tres(fields.get("CfgTRES", ""))
        generic = _generic_gpus(fields.get("Gres", ""))
        types = [name for name in generic or configured.gpu_types if name]
        if len(types) > 1:
            raise InputError(
                f"it has two GPU types, {' and '.join(types)}, but a node here has one. "
                "List it as one node for each type in a nodes CSV."
            )
        capacity = {
            GPU: configured.gpus or sum(generic.values()),
            "cpu": configured.cpus or _count(fields.get("CPUTot", "0")),
            "memory": configured.memory or _gib(fields.get("RealMemory", "0")),
        }
        if not capacity["cpu"] or not capacity["memory"]:
            raise InputError(
                "it has neither CfgTRES nor CPUTot and RealMemory. Is the file cut off?"
            )
    untyped = GPU if capacity[GPU] else "none"
    return Node(fields["NodeName"], capacity, gpu_type=types[0] if types else untyped)


def _generic_gpus(gres: str) -> dict[str, float]:
    """`gpu:a100:4(S:0-1),shard:a100:32` as GPUs by type, which is "" where none is named."""
    gpus: dict[str, float] = {}
    for part in re.sub(r"\([^)]*\)", "", gres.lower()).split(","):
        name, *details = (word for word in part.split(":") if word != "no_consume")
        if name == GPU:
            count = _count(details.pop()) if details and details[-1].isdigit() else 1
            gpu_type = details[0] if details else ""
            gpus[gpu_type] = gpus.get(gpu_type, 0) + count
    return gpus


@lru_cache(maxsize=1024)
def _count(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)(k?)", text)):
        raise InputError(f'"{text}" is not a count.')
    return float(match[1]) * (1024 if match[2] else 1)


def _gib(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([KMGTP]?)", text.upper())):
        raise InputError(f'"{text}" is not an amount of memory like 4000M or 24G.')
    return float(match[1]) * _GIB[match[2]]
