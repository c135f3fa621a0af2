"""`gang`: mixed jobs, some across several nodes, that arrive over time."""

from dataclasses import replace

import numpy as np

from gpubalance.instances.eligibility import find_eligibility
from gpubalance.instances.generators import mixed
from gpubalance.instances.generators.cluster import build_cluster
from gpubalance.instances.generators.long_jobs import crowded, slack_before, trim_long_jobs
from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import Job, Node

_SIZES = (1,) * 7 + (2, 2, 4)
_LATE_JOBS = 0.6
_ARRIVAL_SPAN = 0.6  # of the time that the work needs


def build(recipe: Recipe) -> tuple[list[Node], list[Job]]:
    draws = recipe.draws
    nodes = build_cluster(recipe, mixed.RESOURCES, run=2)
    jobs = [
        replace(mixed.draw_job(recipe, j), nodes=draws.choice(_SIZES)) for j in range(recipe.jobs)
    ]
    jobs = trim_long_jobs(nodes, _halved_to_fit(nodes, crowded(recipe, nodes, jobs)))
    return nodes, [
        replace(job, release=int(draws.uniform(0, _ARRIVAL_SPAN * slack)))
        if draws.uniform() < _LATE_JOBS
        else job
        for job, slack in zip(jobs, slack_before(nodes, jobs), strict=True)
    ]


def _halved_to_fit(nodes: list[Node], jobs: list[Job]) -> list[Job]:
    while (homeless := np.isinf(find_eligibility(mixed.RESOURCES, nodes, jobs).fastest)).any():
        jobs = [
            replace(job, nodes=job.nodes // 2) if too_wide else job
            for job, too_wide in zip(jobs, homeless, strict=True)
        ]
    return jobs
