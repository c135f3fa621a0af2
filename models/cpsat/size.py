"""How large the CP-SAT model would be."""

from gpubalance.instances.arrays import Arrays
from gpubalance.instances.errors import TooLargeError

MOST_INTERVALS = 200_000


def intervals(arrays: Arrays) -> int:
    """The size of the model: one interval for each job and eligible node, and each device there."""
    return int((arrays.eligible.sum(axis=0) * arrays.class_size * (1 + arrays.devices)).sum())


def refuse_if_too_large(arrays: Arrays) -> None:
    if (size := intervals(arrays)) > MOST_INTERVALS:
        raise TooLargeError(
            f"the model would have {size:,} intervals, past the limit of {MOST_INTERVALS:,}. "
            "Use graph for a schedule and `bound` for a bound."
        )
