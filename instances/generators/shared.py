"""`shared`: training jobs beside small jobs that take a fraction of one GPU."""

from gpubalance.instances.generators import training
from gpubalance.instances.generators.cluster import build_cluster, draw_durations, loaded
from gpubalance.instances.generators.long_jobs import crowded, trim_long_jobs
from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Job, Node

_FRACTIONAL_JOBS = 0.4


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    nodes = build_cluster(recipe, training.RESOURCES)
    jobs = [
        _draw_fractional(recipe, j)
        if j == 0 or recipe.draws.uniform() < _FRACTIONAL_JOBS
        else training.draw_job(recipe, j)
        for j in range(recipe.jobs)
    ]
    return nodes, trim_long_jobs(nodes, crowded(recipe, nodes, jobs))


def _draw_fractional(recipe: Recipe, index: int) -> Job:
    draws = recipe.draws
    demand = {
        GPU: draws.choice((0.2, 0.25, 0.3, 0.4, 0.5, 0.5, 0.6, 0.75)),
        "cpu": draws.choice((4, 6, 8, 12)),
        "memory": draws.choice((16, 24, 32, 48)),
    }
    duration = draw_durations(recipe, draws.heavy_tailed(300, 3600))
    return Job(
        f"j{index}", loaded(recipe, demand), duration, gpu_memory=draws.choice((2, 4, 6, 10))
    )
