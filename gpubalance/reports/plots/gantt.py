"""The Gantt chart, by node and GPU."""

from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from gpubalance.drawing.style import plain
from gpubalance.instances.instance import Instance, eligibility_of, job_positions
from gpubalance.instances.parts import GPU
from gpubalance.reports.plots.lanes import Bar, stack
from gpubalance.reports.plots.style import TIME, label_rows
from gpubalance.schedules.schedule import Placement, Schedule

# By how much slower the job runs than it could. Lightness falls, so that grey print keeps the order.
_SPEEDS = (
    (1.0, "#C6DBEF", "on its fastest GPU type"),
    (2.0, "#E69F00", "up to 2× slower"),
    (np.inf, "#8C3B00", "slower still"),
)
_GAP = 0.12  # between nodes, as a share of the mean node
_LABELLED_JOBS = 150


class _Box(NamedTuple):
    placement: Placement
    bottom: float
    top: float


def draw_gantt(
    axes: Axes, instance: Instance, schedule: Schedule, resource: str, inches: tuple[float, float]
) -> None:
    """A node's band is as high as its capacity. Jobs that need none of it are thin lines below."""
    boxes, centres, height = _lay_out(axes, instance, schedule, resource)
    speed = [_speed_class(instance, box.placement) for box in boxes]
    gang = np.array([instance.job(box.placement.job).nodes > 1 for box in boxes])
    outlines = [[(p.start, lo), (p.end, lo), (p.end, hi), (p.start, hi)] for p, lo, hi in boxes]
    corners, colours = np.array(outlines, float), np.array([_SPEEDS[index][1] for index in speed])
    line = min(0.7, 12 / len(boxes) ** 0.5)
    for chosen, hatch in ((~gang, None), (gang, "////")):
        edges: dict[str, Any] = {"edgecolors": "#222222", "linewidths": line, "hatch": hatch}
        bars = PolyCollection(list(corners[chosen]), facecolors=colours[chosen], **edges)
        bars.set_hatch_linewidth(0.3)
        axes.add_collection(bars)
    makespan = float(corners[:, 1, 0].max())
    axes.set(xlim=(0, makespan * 1.01), ylim=(height, 0))
    axes.set(xlabel=TIME, ylabel=f"node (height: {plain(resource)})")
    names = [
        plain(node.name, 18) + f" {plain(node.gpu_type, 10)}" * (node.gpu_type != "none")
        for node in instance.nodes
    ]
    label_rows(axes, centres, names, room=0.14 * height / inches[1])
    labelled, scales = len(instance.jobs) <= _LABELLED_JOBS, np.divide(inches, (makespan, height))
    for box, index in zip(boxes, speed, strict=True) if labelled else ():
        _label(axes, box, "white" if index == 2 else "black", *scales)
    key = partial(Patch, edgecolor="#222222")
    keys = [key(facecolor=_SPEEDS[i][1], label=_SPEEDS[i][2]) for i in sorted(set(speed))]
    keys += [key(facecolor="white", hatch="////", label="gang")] * bool(gang.any())
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
    axes.legend(handles=keys, ncols=4, frameon=False, fontsize=8, **above)


def _lay_out(
    axes: Axes, instance: Instance, schedule: Schedule, resource: str
) -> tuple[list[_Box], list[float], float]:
    on_node: dict[str, list[Placement]] = defaultdict(list)
    for placement in schedule:
        on_node[placement.node].append(placement)
    gap = _GAP * float(np.mean([node.capacity.get(resource, 0) for node in instance.nodes]) or 1)
    boxes, centres, bands, floor = [], [], [], gap / 2
    for node in instance.nodes:
        placements, capacity = on_node[node.name], node.capacity.get(resource, 0)
        by_device = resource == GPU and instance.shares_devices
        bars = []
        for p in placements:
            amount = instance.job(p.job).demand.get(resource, 0)
            bars.append(Bar(p.start, p.end or 0, amount, p.devices if by_device else None))
        boxes += [
            _Box(placements[i], floor + lo, floor + hi) for i, lo, hi in stack(bars, capacity)
        ]
        thin = [p for p, bar in zip(placements, bars, strict=True) if not bar.amount]
        boxes += [_Box(p, floor + capacity + gap / 3, floor + capacity + gap) for p in thin]
        band = max(capacity + gap * bool(thin), gap)
        bands.append([(0, floor), (1, floor), (1, floor + band), (0, floor + band)])
        centres.append(floor + band / 2)
        floor += band + gap
    across = axes.get_yaxis_transform()
    axes.add_collection(PolyCollection(bands, facecolors="#F0F0F0", transform=across))
    return boxes, centres, floor - gap / 2


def _speed_class(instance: Instance, placement: Placement) -> int:
    duration = instance.job(placement.job).duration_on(instance.node(placement.node).gpu_type) or 0
    fastest = eligibility_of(instance).duration[job_positions(instance)[placement.job]].min()
    return next(index for index, (most, _, _) in enumerate(_SPEEDS) if duration <= most * fastest)


def _label(
    axes: Axes, box: _Box, colour: str, inches_per_time: float, inches_per_unit: float
) -> None:
    (placement, bottom, top), text = box, plain(box.placement.job, 14)
    end = placement.end or 0
    width, height = (end - placement.start) * inches_per_time, (top - bottom) * inches_per_unit
    if width > 0.07 * len(text) + 0.04 and height > 0.11:
        middle = (placement.start + end) / 2, (bottom + top) / 2
        axes.text(*middle, text, ha="center", va="center", fontsize=7.5, color=colour)
