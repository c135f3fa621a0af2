"""A study's folder: one file for each run and reference, written atomically as it ends."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gpubalance.instances.files.documents import STRICT, read_document, validate
from gpubalance.instances.files.errors import InputError, located
from gpubalance.instances.files.text import PathLike, make_folder, write_text
from gpubalance.schedules import result
from gpubalance.schedules.result_format import BoundEntry

FORMAT = "gpubalance-references"
VERSION = 1


class _Values(BaseModel):
    model_config = STRICT
    makespan: int | float
    imbalance: int | float
    flow: int | float


class _ReferenceEntry(BaseModel):
    model_config = STRICT
    name: str
    metrics: list[str]
    time_limit: float
    bounds: list[BoundEntry]
    known: list[_Values]


class _ReferencesFile(BaseModel):
    model_config = STRICT
    format: str
    version: int
    instances: dict[str, _ReferenceEntry]  # by the hash of the instance's content


def read_references(path: PathLike) -> dict[str, dict[str, Any]]:
    data = read_document(path, FORMAT, VERSION)
    with located(path):
        validate(_ReferencesFile, data)
    return data["instances"]


def write_references(path: PathLike, entries: Mapping[str, Any]) -> None:
    """One line for each instance, so that a committed file has small diffs."""
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(entry)}" for key, entry in entries.items())
    write_text(
        path, f'{{"format": "{FORMAT}", "version": {VERSION}, "instances": {{\n{lines}\n}}}}\n'
    )


class Store:
    """A file that cannot be read counts as missing, and its work is done again."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = make_folder(folder)
        for part in ("runs", "references"):
            make_folder(self.folder / part)

    def run(self, key: str) -> dict[str, Any] | None:
        with suppress(InputError):
            return read_document(self._path("runs", key), result.FORMAT, result.VERSION)
        return None

    def keep_run(self, key: str, record: Mapping[str, Any]) -> None:
        write_text(self._path("runs", key), json.dumps(record))

    def reference(self, key: str) -> dict[str, Any] | None:
        with suppress(InputError):
            return next(iter(read_references(self._path("references", key)).values()), None)
        return None

    def keep_reference(self, key: str, instance_digest: str, record: Mapping[str, Any]) -> None:
        write_references(self._path("references", key), {instance_digest: record})

    def _path(self, part: str, key: str) -> Path:
        return self.folder / part / f"{key}.json"
