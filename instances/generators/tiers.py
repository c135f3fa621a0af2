"""`tiers`: three sizes of node, small jobs, and Poisson arrivals at a chosen offered load."""

import math

from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Job, Node

NORMAL_LOAD = 0.55
_TIERS = (4, 8, 16)  # GPUs, each with 2 of cpu and 4 of memory
_GPUS = (1, 1, 1, 2, 2, 4)
_MEAN_DEMAND = {GPU: sum(_GPUS) / len(_GPUS), "cpu": 4.5, "memory": 9}
_MEAN_DURATION = 55


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    sizes = [round(recipe.blend(_TIERS[1], _TIERS[n % 3])) for n in range(recipe.nodes)]
    nodes = [Node(f"n{n}", {GPU: g, "cpu": 2 * g, "memory": 4 * g}) for n, g in enumerate(sizes)]
    supply = {r: sum(node.capacity[r] for node in nodes) for r in _MEAN_DEMAND}
    scarcest = max(mean / supply[r] for r, mean in _MEAN_DEMAND.items())
    mean_gap = scarcest * _MEAN_DURATION / recipe.load
    draws, jobs, time = recipe.draws, [], 0.0
    for j in range(recipe.jobs):
        gpus = draws.choice(_GPUS)
        demand = {GPU: gpus, "cpu": draws.integer(1, 8), "memory": draws.integer(2, 16)}
        jobs.append(Job(f"j{j}", demand, draws.integer(10, 100), release=round(time, 3)))
        time -= mean_gap * math.log(1 - draws.uniform())
    return nodes, jobs
