"""Between plans and the values of the model's variables."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpubalance.models.compacting import compacted
from gpubalance.models.milp.model import FlowModel
from gpubalance.schedules.plan import Plan, device_set, empty_plan, ends


def set_start(built: FlowModel, plan: Plan) -> None:
    """Set every binary variable, the zeros too, or HiGHS drops the start in silence."""
    arrays, m, end = built.arrays, built.model, ends(built.arrays, plan)
    pairs = zip(arrays.slot_job.tolist(), plan.node.tolist(), strict=True)
    devices = dict(zip(pairs, plan.devices.tolist(), strict=True))
    for pair, assign in m.assign.items():
        assign.value = int(pair in devices)
    for (job, gpu_type), chosen in m.of_type.items():
        chosen.value = int(built.node_type[plan.node[arrays.first_slot[job]]] == gpu_type)
    for (job, node, device), uses in m.uses.items():
        uses.value = devices.get((job, node), 0) >> device & 1
    for (first, second), before in getattr(m, "before", {}).items():
        before.value = int(end[first] <= plan.start[second])


def read_choices(built: FlowModel, value: Callable[[Any], float]) -> Plan:
    """The nodes and devices of a solution, and its starts rounded to ticks."""
    arrays, m, plan = built.arrays, built.model, empty_plan(built.arrays)
    chosen = [pair for pair, assign in m.assign.items() if value(assign) > 0.5]
    for slot, (job, node) in enumerate(chosen):
        devices = range(arrays.devices[arrays.node_class[node]] * ((job, node, 0) in m.uses))
        plan.node[slot] = node
        plan.devices[slot] = device_set([d for d in devices if value(m.uses[job, node, d]) > 0.5])
    for job, start in getattr(m, "start", {}).items():
        plan.start[job] = round(value(start) * built.unit)
    return plan


def read_plan(built: FlowModel, value: Callable[[Any], float]) -> Plan:
    """The plan in a solution. Starts are rebuilt in integers, since a big-M row has slack."""
    arrays, plan = built.arrays, read_choices(built, value)
    order = np.lexsort((-arrays.fastest, arrays.release, plan.start))
    return compacted(arrays, plan.node, plan.devices, order)
