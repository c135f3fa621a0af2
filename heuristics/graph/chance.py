"""Random numbers for kernels, from a 64-bit linear congruential generator that repeats anywhere."""

import numpy as np

from gpubalance.schedules.placement.kernels import inlined


@inlined
def draw(state: np.record) -> float:
    """Uniform from 0 to 1. The record has a field `random`."""
    # Unsigned, since numba lets the compiler assume that signed numbers never wrap.
    state.random = state.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state.random >> np.uint64(24)) / (1 << 40)
