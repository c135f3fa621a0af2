"""Between plans and the values of the model's variables."""

from collections.abc import Callable
from typing import Any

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


def read_choices(built: FlowModel, value: Callable[[Any], float]) -> Plan | None:
    """The nodes and devices of a solution, and its starts rounded to ticks.

    None if it does not give each job its nodes and devices, as a point where a solver stopped early
    may not.
    """
    arrays, m, plan = built.arrays, built.model, empty_plan(built.arrays)
    chosen = [pair for pair, assign in m.assign.items() if value(assign) > 0.5]
    types = {(job, built.node_type[node]) for job, node in chosen}
    if [job for job, _ in chosen] != arrays.slot_job.tolist() or len(types) != arrays.jobs:
        return None
    for slot, (job, node) in enumerate(chosen):
        devices = range(arrays.devices[arrays.node_class[node]] * ((job, node, 0) in m.uses))
        used = [device for device in devices if value(m.uses[job, node, device]) > 0.5]
        if devices and len(used) != max(arrays.whole_devices[job], 1):
            return None
        plan.node[slot], plan.devices[slot] = node, device_set(used)
    for job, start in getattr(m, "start", {}).items():
        plan.start[job] = round(value(start) * built.grid.unit)
    return plan
