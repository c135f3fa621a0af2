"""The instance file: JSON, version 1."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpubalance.instances.files.documents import STRICT, document_lines, read_document, validate
from gpubalance.instances.files.errors import located
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.instance import Instance, check_count
from gpubalance.instances.limits import MAX_JOBS, MAX_NODES
from gpubalance.instances.parts import Job, Node

FORMAT = "gpubalance-instance"
VERSION = 1


# These models fix the shape of the file. `Job` and `Node` judge the values, for Python users too.
class _NodeEntry(BaseModel):
    model_config = STRICT
    name: str
    capacity: Any = {}
    gpu_type: Any = "none"
    gpu_memory: Any = None


class _JobEntry(BaseModel):
    model_config = STRICT
    name: str
    demand: Any = {}
    duration: Any
    gpu_memory: Any = 0
    nodes: Any = 1
    release: Any = 0
    weight: Any = 1


class _InstanceFile(BaseModel):
    model_config = STRICT
    format: str
    version: int
    name: str | None = None
    resources: list[str]
    gpu_sharing: str = "device"
    nodes: list[_NodeEntry]
    jobs: list[_JobEntry]


def load_instance(path: PathLike) -> Instance:
    """Read an instance file.

    Raises:
        InputError: Naming the file, the job or node, and the cause.
    """
    data = read_document(path, FORMAT, VERSION)
    with located(path):
        for part, most in (("jobs", MAX_JOBS), ("nodes", MAX_NODES)):
            if isinstance(data.get(part), list):
                check_count(part, len(data[part]), most)
        file = validate(_InstanceFile, data)
        return Instance(
            file.resources,
            [Node(**vars(entry)) for entry in file.nodes],
            [Job(**vars(entry)) for entry in file.jobs],
            name=file.name or Path(path).stem,
            gpu_sharing=file.gpu_sharing,
        )


def as_instance(source: Instance | PathLike) -> Instance:
    """An instance, given itself or its file."""
    return source if isinstance(source, Instance) else load_instance(source)


def instance_lines(instance: Instance, name: str | None = None) -> Iterator[str]:
    """The file's text in pieces. Fields at their defaults are left out."""
    head = {
        "format": FORMAT,
        "version": VERSION,
        "name": instance.name if name is None else name,
        "resources": instance.resources,
        "gpu_sharing": instance.gpu_sharing,
    }
    return document_lines(
        head, {"nodes": map(_entry, instance.nodes), "jobs": map(_entry, instance.jobs)}
    )


_DEFAULTS = {kind: {f.name: f.default for f in fields(kind)} for kind in (Job, Node)}


def _entry(part: Job | Node) -> dict[str, Any]:
    defaults = _DEFAULTS[type(part)]
    return {key: value for key in defaults if (value := getattr(part, key)) != defaults[key]}
