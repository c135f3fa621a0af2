"""The hardware and the speeds that the families share. The figures are synthetic."""

from collections.abc import Mapping, Sequence

from gpubalance.instances.generators.recipe import Recipe
from gpubalance.instances.parts import GPU, Node

# GPU type, device memory, and capacities.
_MACHINES = (
    ("A100", 40, {GPU: 8, "cpu": 96, "memory": 640, "network": 100}),
    ("V100", 32, {GPU: 4, "cpu": 40, "memory": 256, "network": 50}),
    ("T4", 16, {GPU: 4, "cpu": 64, "memory": 256, "network": 40}),
    ("A100", 40, {GPU: 2, "cpu": 32, "memory": 192, "network": 50}),
    ("V100", 16, {GPU: 8, "cpu": 64, "memory": 384, "network": 50}),
    ("T4", 16, {GPU: 2, "cpu": 48, "memory": 320, "network": 25}),
)

# For each kind of model, its run time on a GPU type relative to an A100.
MODELS = (
    {"A100": 1.0, "V100": 2.4, "T4": 6.0},  # large transformer
    {"A100": 1.0, "V100": 1.7, "T4": 4.0},  # convolutional
    {"A100": 1.0, "V100": 1.4, "T4": 2.6},  # recurrent
    {"A100": 1.0, "V100": 1.1, "T4": 1.5},  # recommender
    {"A100": 1.0, "V100": 0.9, "T4": 1.2},  # bound by its input
)


def build_cluster(recipe: Recipe, resources: Sequence[str], run: int = 1) -> list[Node]:
    """Nodes that cycle through the machines, `run` equal ones at a time."""
    _, plain_memory, plain = _MACHINES[0]
    nodes = []
    for index in range(recipe.nodes):
        gpu_type, memory, capacity = _MACHINES[index // run % len(_MACHINES)]
        amounts = {r: round(recipe.blend(plain[r], capacity[r])) for r in resources}
        gpu_type = gpu_type if recipe.heterogeneity else _MACHINES[0][0]
        memory = round(recipe.blend(plain_memory, memory))
        nodes.append(Node(f"n{index}", amounts, gpu_type=gpu_type, gpu_memory=memory))
    return nodes


def draw_durations(recipe: Recipe, base: float, jitter: float = 0.0) -> dict[str, int]:
    """Run times by GPU type, for a random kind of model."""
    return {
        gpu_type: max(1, round(base * recipe.blend(1, ratio * recipe.draws.uniform(1, 1 + jitter))))
        for gpu_type, ratio in recipe.draws.choice(MODELS).items()
    }


def loaded(recipe: Recipe, demand: Mapping[str, float]) -> dict[str, float]:
    """A demand scaled by the load, but never past the largest machine."""
    largest = _MACHINES[0][2]
    return {
        r: amount if r == GPU else min(max(1, round(amount * recipe.load)), largest[r])
        for r, amount in demand.items()
    }
