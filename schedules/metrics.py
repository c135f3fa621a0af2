"""Every metric of a valid schedule, from the instance and the placements alone."""

from typing import Any, NamedTuple

import numpy as np

from gpubalance.instances.instance import Instance, eligibility_of, job_positions, node_positions
from gpubalance.instances.units import TIME_SCALE, thousandths, unscaled
from gpubalance.schedules.schedule import Schedule

SLOWDOWN_FLOOR = 10  # keeps very short jobs from dominating the mean


class Runs(NamedTuple):
    """[placement] positions in the instance, and times in thousandths."""

    job: np.ndarray
    node: np.ndarray
    start: np.ndarray
    end: np.ndarray


def measure(instance: Instance, schedule: Schedule) -> dict[str, Any]:
    """makespan, imbalance, flow, sdolb, waiting, slowdown, and utilisation by resource."""
    runs = runs_of(instance, schedule)
    table, capacity = eligibility_of(instance), counted_capacity(instance)
    first = np.unique(runs.job, return_index=True)[1]
    release = np.array([thousandths(job.release) for job in instance.jobs])
    stay = (runs.end[first] - release) / TIME_SCALE
    makespan = unscaled(int(runs.end.max()), TIME_SCALE)
    work = node_work(instance, runs)
    span = int(runs.end.max() - release.min())
    present = np.flatnonzero(capacity.any(axis=0)).tolist()
    return {
        "makespan": makespan,
        "imbalance": _imbalance(instance, work, capacity),
        "flow": float(np.average(stay, weights=[float(job.weight) for job in instance.jobs])),
        "sdolb": sum(_spread(runs, table.demand[:, r], capacity[:, r]) for r in present) / span,
        "waiting": float(np.mean(runs.start[first] - release) / TIME_SCALE),
        "slowdown": float(np.maximum(1, stay / np.maximum(table.fastest, SLOWDOWN_FLOOR)).mean()),
        "utilisation": {
            instance.resources[r]: float(work[:, r].sum() / (capacity[:, r].sum() * makespan))
            for r in present
        },
    }


def runs_of(instance: Instance, schedule: Schedule) -> Runs:
    jobs, nodes = job_positions(instance), node_positions(instance)
    job = np.array([jobs[placement.job] for placement in schedule])
    node = np.array([nodes[placement.node] for placement in schedule])
    start = np.array([thousandths(placement.start) for placement in schedule])
    table = eligibility_of(instance)
    duration = np.rint(table.duration[job, table.node_class[node]] * TIME_SCALE).astype(np.int64)
    return Runs(job, node, start, start + duration)


def counted_capacity(instance: Instance) -> np.ndarray:
    """[node, resource], with 0 for a node that no job is eligible for."""
    table = eligibility_of(instance)
    return table.capacity[table.node_class] * table.usable[:, None]


def node_work(instance: Instance, runs: Runs) -> np.ndarray:
    """[node, resource] the sum of duration × demand."""
    work = np.zeros((len(instance.nodes), len(instance.resources)))
    duration = (runs.end - runs.start) / TIME_SCALE
    np.add.at(work, runs.node, eligibility_of(instance).demand[runs.job] * duration[:, None])
    return work


def longest_job(instance: Instance) -> float:
    """The greatest release + fastest duration."""
    fastest = eligibility_of(instance).fastest.tolist()
    runs = zip(instance.jobs, fastest, strict=True)
    ends = (thousandths(job.release) + thousandths(duration) for job, duration in runs)
    return unscaled(max(ends), TIME_SCALE)


def _imbalance(instance: Instance, work: np.ndarray, capacity: np.ndarray) -> float:
    table = eligibility_of(instance)
    least_time = table.fastest * [job.nodes for job in instance.jobs]
    terms = []
    for r in np.flatnonzero(table.demand.any(axis=0)):
        has_some = capacity[:, r] > 0
        load = work[has_some, r] / capacity[has_some, r]
        even = (least_time * table.demand[:, r]).sum() / capacity[:, r].sum()
        terms.append((load.max() - load.min()) / even)
    return float(np.mean(terms)) if terms else 0.0


def _spread(runs: Runs, demand: np.ndarray, capacity: np.ndarray) -> float:
    """The integral over time of the standard deviation of utilisation across nodes."""
    on = capacity[runs.node] > 0
    share = demand[runs.job[on]] / capacity[runs.node[on]]
    # Whole numbers keep the running sums exact: the root would magnify float noise near zero.
    step = np.rint(share * 2.0**48).astype(np.int64)
    time = np.concatenate([runs.end[on], runs.start[on]])
    node, change = np.tile(runs.node[on], 2), np.concatenate([-step, step])
    by_node = np.lexsort((time, node))
    time, change = time[by_node], change[by_node].astype(object)
    level = np.cumsum(change)  # each node returns to 0 before the next begins
    by_time = np.argsort(time, kind="stable")
    total = np.cumsum(change[by_time])
    squares = np.cumsum((change * (2 * level - change))[by_time])
    count = int(np.count_nonzero(capacity))
    deviation = np.sqrt((count * squares - total * total).astype(float)) / (count * 2.0**48)
    return float((deviation[:-1] * np.diff(time[by_time])).sum())
