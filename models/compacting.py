"""Exact start times from a solver's choice of nodes, devices and order."""

import numpy as np

from gpubalance.instances.arrays import UNLIMITED, Arrays
from gpubalance.instances.units import AMOUNT_SCALE
from gpubalance.schedules.plan import Plan, device_list, slot_durations


def compacted(arrays: Arrays, node: np.ndarray, devices: np.ndarray, order: np.ndarray) -> Plan:
    """Each job of `order` in turn, as early as it fits, in integers.

    The plan is valid whatever tolerances the solver used. If `order` is that of a valid plan's
    starts, no job starts later than it did there.
    """
    plan = Plan(np.zeros(arrays.jobs, np.int64), node, devices)
    duration = slot_durations(arrays, plan)
    profiles = [_Profile(_capacity(arrays, node_class)) for node_class in arrays.node_class]
    for job in order:
        slots = range(arrays.first_slot[job], arrays.first_slot[job + 1])
        needs = [(profiles[node[slot]], _need(arrays, plan, slot)) for slot in slots]
        time, start, agreed = duration[slots[0]], int(arrays.release[job]), -1
        while agreed != start:
            agreed = start
            start = max(profile.earliest(need, agreed, time) for profile, need in needs)
        plan.start[job] = start
        for profile, need in needs:
            profile.take(need, start, start + time)
    return plan


def rebuilt(arrays: Arrays, choices: Plan) -> Plan:
    """A valid plan on a model's nodes and devices, in the order of its starts or else of length."""
    order = np.lexsort((-arrays.fastest, arrays.release, choices.start))
    return compacted(arrays, choices.node, choices.devices, order)


class _Profile:
    """What one node has free from each of some times on."""

    def __init__(self, capacity: np.ndarray) -> None:
        self.times, self.free = np.zeros(1, np.int64), capacity[None]

    def earliest(self, need: np.ndarray, start: int, duration: int) -> int:
        lacking = np.flatnonzero((self.free < need).any(axis=1))
        for begin, end in zip(
            self.times[lacking].tolist(), self.times[lacking + 1].tolist(), strict=True
        ):
            if begin < start + duration and end > start:
                start = end
        return start

    def take(self, need: np.ndarray, start: int, end: int) -> None:
        times = np.union1d(self.times, [start, end])
        self.free = self.free[np.searchsorted(self.times, times, "right") - 1]
        self.free[(start <= times) & (times < end)] -= need
        self.times = times


def _capacity(arrays: Arrays, node_class: int) -> np.ndarray:
    """The resources, and then each device's share and memory."""
    memory = arrays.device_memory[node_class]
    device = [AMOUNT_SCALE, 2**62 if memory == UNLIMITED else memory]
    return np.array([*arrays.capacity[node_class], *device * arrays.devices[node_class]], np.int64)


def _need(arrays: Arrays, plan: Plan, slot: int) -> np.ndarray:
    job = arrays.slot_job[slot]
    on_devices = np.zeros((arrays.devices[arrays.node_class[plan.node[slot]]], 2), np.int64)
    for device in device_list(plan.devices[slot]):
        on_devices[device] = arrays.device_share[job] or AMOUNT_SCALE, arrays.job_memory[job]
    return np.concatenate([arrays.demand[job], on_devices.ravel()])
