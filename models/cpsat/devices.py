"""Find devices for a schedule that names only nodes and starts, or prove that there are none."""

from collections import defaultdict
from dataclasses import replace

from ortools.sat.python import cp_model

from gpubalance.instances.instance import Instance
from gpubalance.instances.parts import GPU
from gpubalance.instances.units import AMOUNT_SCALE, millionths, thousandths
from gpubalance.models.cpsat.running import run
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.schedule import Placement, Schedule


def assign_devices(
    instance: Instance, schedule: Schedule, budget: Budget
) -> tuple[Schedule, dict[str, bool]]:
    """Fill in the devices of a schedule that is valid but for them. Nodes are independent.

    Returns:
        The schedule, and the nodes still without devices, each with whether that is proven.
    """
    placements, failed = list(schedule), {}
    by_node: dict[str, list[int]] = defaultdict(list)
    for index, placement in enumerate(placements):
        if instance.job(placement.job).demand.get(GPU):
            by_node[placement.node].append(index)
    for node, indices in by_node.items():
        if all(placements[index].devices for index in indices):
            continue
        if budget.spent:
            failed[node] = False
            continue
        model, uses = _node_model(instance, [placements[index] for index in indices])
        answer = run(model, budget.share(0.5))
        if answer.solution is None:
            failed[node] = answer.infeasible
            continue
        for index, by_device in zip(indices, uses, strict=True):
            devices = tuple(d for d, used in enumerate(by_device) if answer.solution[used.index])
            placements[index] = replace(placements[index], devices=devices)
    return Schedule(placements), failed


def _node_model(
    instance: Instance, placements: list[Placement]
) -> tuple[cp_model.CpModel, list[list[cp_model.IntVar]]]:
    node, model = instance.node(placements[0].node), cp_model.CpModel()
    jobs, devices = [instance.job(p.job) for p in placements], range(int(node.capacity[GPU]))
    uses = [[model.new_bool_var("") for _ in devices] for _ in jobs]
    for job, placement, by_device in zip(jobs, placements, uses, strict=True):
        model.add(sum(by_device) == max(1, int(job.demand[GPU])))
        for device in placement.devices or ():
            model.add(by_device[device] == 1)
    limits = [([min(millionths(job.demand[GPU]), AMOUNT_SCALE) for job in jobs], AMOUNT_SCALE)]
    if node.gpu_memory:
        limits.append(([millionths(job.gpu_memory) for job in jobs], millionths(node.gpu_memory)))
    for running in _peaks(instance, placements):
        for amounts, capacity in limits:
            if sum(amounts[i] for i in running) > capacity:
                for device in devices:
                    model.add(sum(amounts[i] * uses[i][device] for i in running) <= capacity)
    return model, uses


def _peaks(instance: Instance, placements: list[Placement]) -> list[list[int]]:
    """The largest sets of placements that run at one moment."""
    events = []
    for index, p in enumerate(placements):
        duration = instance.job(p.job).duration_on(instance.node(p.node).gpu_type) or 0
        start = thousandths(p.start)
        events += [(start, True, index), (start + thousandths(duration), False, index)]
    peaks, rising = [], False
    running: set[int] = set()
    for _, starts, index in sorted(events):
        if rising and not starts:
            peaks.append(sorted(running))
        running ^= {index}
        rising = starts
    return peaks
