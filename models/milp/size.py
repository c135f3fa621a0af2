"""How large the MILP would be, known without loading Pyomo."""

from gpubalance.instances.arrays import Arrays
from gpubalance.instances.errors import TooLargeError

MOST_FLOWS = 150_000


def flows(arrays: Arrays) -> int:
    """An upper estimate: each pair of jobs, for each resource and device of a node they may share."""
    pairs = arrays.eligible.sum(axis=0).astype(float) ** 2
    return int((pairs * arrays.class_size * (max(arrays.resources, 1) + arrays.devices)).sum())


def refuse_if_too_large(arrays: Arrays) -> None:
    if (size := flows(arrays)) > MOST_FLOWS:
        raise TooLargeError(
            f"the model would have about {size:,} flow variables, past the limit of "
            f"{MOST_FLOWS:,}. Use cpsat, or graph with `bound`."
        )
