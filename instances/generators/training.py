"""`training`: heavy-tailed run times, and speeds that differ by model and GPU type."""

from gpubalance.instances.generators.cluster import build_cluster, draw_durations, loaded
from gpubalance.instances.generators.long_jobs import crowded, trim_long_jobs
from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Job, Node

RESOURCES = (GPU, "cpu", "memory")
_GPUS = (1,) * 10 + (2,) * 5 + (4,) * 4 + (8,)


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    nodes = build_cluster(recipe, RESOURCES)
    jobs = [draw_job(recipe, j) for j in range(recipe.jobs)]
    return nodes, trim_long_jobs(nodes, crowded(recipe, nodes, jobs))


def draw_job(recipe: Recipe, index: int) -> Job:
    draws = recipe.draws
    gpus = draws.choice(_GPUS)
    cpus, memory = draws.choice((4, 6, 8, 12)), draws.choice((16, 32, 48, 64))
    demand = loaded(recipe, {GPU: gpus, "cpu": gpus * cpus, "memory": gpus * memory})
    return Job(f"j{index}", demand, draw_durations(recipe, draws.heavy_tailed(300, 7200)))
