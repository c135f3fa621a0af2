"""`mixed`: each job is heavy in one of four resources."""

from gpubalance.instances.generators.cluster import build_cluster, draw_durations, loaded
from gpubalance.instances.generators.long_jobs import crowded, trim_long_jobs
from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Job, Node

RESOURCES = (GPU, "cpu", "memory", "network")
_LIGHT = {GPU: (1, 2), "cpu": (2, 12), "memory": (8, 64), "network": (1, 8)}
_HEAVY = {GPU: (3, 4), "cpu": (20, 40), "memory": (110, 250), "network": (18, 36)}


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    nodes = build_cluster(recipe, RESOURCES)
    jobs = [draw_job(recipe, j) for j in range(recipe.jobs)]
    return nodes, trim_long_jobs(nodes, crowded(recipe, nodes, jobs))


def draw_job(recipe: Recipe, index: int) -> Job:
    draws = recipe.draws
    heavy = draws.choice(RESOURCES)
    demand = {r: draws.integer(*(_HEAVY if r == heavy else _LIGHT)[r]) for r in RESOURCES}
    duration = draw_durations(recipe, draws.integer(10, 60), jitter=0.15)
    memory = draws.choice((4, 8, 8, 12, 16, 24))
    return Job(f"j{index}", loaded(recipe, demand), duration, gpu_memory=memory)
