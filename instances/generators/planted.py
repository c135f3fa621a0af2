"""`planted`: cut from a schedule with no idle GPU, so that the optimum is known at any size.

No job is faster anywhere than on the node that it was cut from. So no schedule uses less GPU time,
and the least makespan is that of the planted one: 100 × ceil(jobs / nodes).
"""

import heapq
import math

from gpubalance.instances.errors import InputError
from gpubalance.instances.generators.cluster import build_cluster
from gpubalance.instances.generators.recipe import Draws, Recipe
from gpubalance.instances.parts import GPU, Job, Node

_RESOURCES = (GPU, "cpu", "memory")
_TIME_PER_JOB = 100


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    if recipe.jobs < recipe.nodes:
        raise InputError("planted needs at least as many jobs as nodes.")
    nodes = build_cluster(recipe, _RESOURCES)
    makespan = _TIME_PER_JOB * math.ceil(recipe.jobs / recipe.nodes)
    gpu_types = list(dict.fromkeys(node.gpu_type for node in nodes))
    pieces = []
    for index, node in enumerate(nodes):
        count = len(range(index, recipe.jobs, recipe.nodes))
        cut = _cut(recipe.draws, int(node.capacity[GPU]), makespan, count)
        pieces += [(node, gpus, time) for gpus, time in cut]
    return nodes, [
        Job(f"j{j}", _demand(recipe, node, gpus), _durations(recipe, gpu_types, node, time))
        for j, (node, gpus, time) in enumerate(recipe.draws.shuffled(pieces))
    ]


def _cut(draws: Draws, gpus: int, time: int, count: int) -> list[tuple[int, int]]:
    """Cut a rectangle of GPUs × time into pieces, always splitting the longest."""
    pieces = [(-time, gpus)]
    while len(pieces) < count:
        negative_length, width = heapq.heappop(pieces)
        length = -negative_length
        if pieces and length < time and width > 1 and draws.uniform() < 0.5:
            left = draws.integer(1, width - 1)
            halves = [(-length, left), (-length, width - left)]
        else:
            first = round(length * draws.uniform(0.25, 0.75))
            halves = [(-first, width), (first - length, width)]
        for half in halves:
            heapq.heappush(pieces, half)
    return [(width, -negative_length) for negative_length, width in sorted(pieces)]


def _demand(recipe: Recipe, node: Node, gpus: int) -> dict[str, float]:
    """At most the job's share of the node, so that the planted schedule fits."""
    demand: dict[str, float] = {GPU: gpus}
    for resource in _RESOURCES[1:]:
        share = min(1.0, recipe.draws.uniform(0.5, 1) * recipe.load)
        demand[resource] = int(share * node.capacity[resource] * gpus / node.capacity[GPU])
    return demand


def _durations(recipe: Recipe, gpu_types: list[str], home: Node, time: int) -> dict[str, int]:
    slowdown = {kind: recipe.blend(1, recipe.draws.uniform(1, 2)) for kind in gpu_types}
    return {kind: round(time * ratio) for kind, ratio in (slowdown | {home.gpu_type: 1}).items()}
