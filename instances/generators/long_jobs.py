"""Keeps one long job from deciding the makespan, since such an instance tests nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpubalance.instances.eligibility import find_eligibility
from gpubalance.instances.generators.cluster import MODELS, loaded
from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Job, Node

_SHARE_OF_BOUND = 0.95
_ROUNDS = 30
_LEAST_PRESSURE = 1.6  # total demand over total capacity


def crowded(recipe: Recipe, nodes: Sequence[Node], jobs: list[Job]) -> list[Job]:
    """From 4 jobs a node, a batch that could nearly all run at once gets larger demands beside GPUs."""
    pressure = {
        r: math.fsum(job.demand[r] for job in jobs) / sum(node.capacity[r] for node in nodes)
        for r in nodes[0].capacity
    }
    wanted = _LEAST_PRESSURE * min(recipe.load, 1)
    if len(jobs) < 4 * len(nodes) or max(pressure.values()) >= wanted:
        return jobs
    raised = replace(recipe, load=wanted / max(p for r, p in pressure.items() if r != GPU))
    return [replace(job, demand=loaded(raised, job.demand)) for job in jobs]


def trim_long_jobs(nodes: Sequence[Node], jobs: Sequence[Job]) -> list[Job]:
    """Shorten the longest jobs until the total work, not any one of them, bounds the makespan."""
    fastest, work = _priced_work(nodes, jobs)
    shortest_kept = float(np.sort(fastest)[len(jobs) // 4])
    longest = float(fastest.max())
    for _ in range(_ROUNDS):
        bound = _bound(work * np.minimum(1, longest / fastest))
        if longest <= _SHARE_OF_BOUND * bound:
            break
        longest = max(shortest_kept, math.floor(_SHARE_OF_BOUND * bound))
    return [
        job if time <= longest else _shortened(job, longest / time)
        for job, time in zip(jobs, fastest.tolist(), strict=True)
    ]


def slack_before(nodes: Sequence[Node], jobs: Sequence[Job]) -> list[float]:
    """For each job, how late it could start and still end before the work bound."""
    fastest, work = _priced_work(nodes, jobs)
    return np.maximum(0, _SHARE_OF_BOUND * _bound(work) - fastest).tolist()


def _priced_work(nodes: Sequence[Node], jobs: Sequence[Job]) -> tuple[np.ndarray, np.ndarray]:
    """Each job's fastest duration, and its least share of the cluster's time for each resource.

    A node is worth its typical speed, which makes the sum over jobs a valid makespan bound.
    """
    table = find_eligibility(list(nodes[0].capacity), nodes, jobs)
    speed = np.array([1 / MODELS[2][node.gpu_type] for node in table.examples])
    supply = [math.fsum(column) for column in (table.capacity.T * speed)[:, table.node_class]]
    time = (table.duration * speed).min(axis=1) * [job.nodes for job in jobs]
    return table.fastest, (table.demand * time[:, None] / supply).T


def _bound(work: np.ndarray) -> float:
    # fsum is exact, so that every machine draws the same instance.
    return max(math.fsum(row.tolist()) for row in work)


def _shortened(job: Job, factor: float) -> Job:
    assert isinstance(job.duration, dict)
    return replace(job, duration={t: max(1, round(d * factor)) for t, d in job.duration.items()})
