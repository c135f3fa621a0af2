"""Schedules as tables of job, node, start, and optionally end and devices."""

import re
import warnings

from gpubalance.instances.files.errors import InputWarning
from gpubalance.instances.files.table import Row, Table, TableSource, write_table
from gpubalance.instances.files.text import PathLike
from gpubalance.schedules.schedule import Placement, Schedule

_COLUMNS = ("job", "node", "start", "end", "devices")


def read_schedule(source: TableSource) -> Schedule:
    table = Table(source, _COLUMNS[:3], rename={"device": "devices"})
    if unused := [table.header(column) for column in table.index if column not in _COLUMNS]:
        warnings.warn(f"{table.name}: columns not used: {', '.join(unused)}.", InputWarning, 3)
    return Schedule([
        Placement(
            row.text("job"),
            row.text("node"),
            row.number("start"),
            row.optional_number("end"),
            _devices(row),
        )
        for row in table
    ])  # fmt: skip


def write_schedule(schedule: Schedule, path: PathLike) -> None:
    rows = ((p.job, p.node, p.start, p.end, " ".join(map(str, p.devices or ()))) for p in schedule)
    write_table(path, _COLUMNS, rows)


def _devices(row: Row) -> tuple[int, ...] | None:
    cell = row.text("devices")
    numbers = [re.sub(r"\.0$", "", part) for part in re.split(r"[\s,;|()\[\]]+", cell) if part]
    if not all(re.fullmatch(r"-?\d{1,9}", number) for number in numbers):
        raise row.error(f'devices is "{cell}", but should be whole numbers such as "0 1".')
    return tuple(map(int, numbers)) or None
