"""The instance that `compare` runs when it is given none."""

from gpubalance.instances.generators import generate
from gpubalance.instances.instance import Instance


def example() -> Instance:
    """Ten jobs on three unlike nodes: small enough for both exact models to prove in seconds."""
    return generate("mixed", jobs=10, nodes=3, seed=1)
