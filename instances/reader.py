"""Read an instance file: JSON, version 1."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpubalance.instances.errors import located
from gpubalance.instances.files.documents import STRICT, read_document, validate
from gpubalance.instances.files.text import PathLike
from gpubalance.instances.instance import Instance
from gpubalance.instances.limits import MAX_JOBS, MAX_NODES, check_count
from gpubalance.instances.parts import Job, Node
from gpubalance.instances.writer import FORMAT, VERSION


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
