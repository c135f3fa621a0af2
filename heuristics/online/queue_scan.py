"""The compiled part of the dispatcher: find the next waiting job that fits now."""

import numpy as np

from gpubalance.schedules.placement.kernels import inlined, kernel, routine
from gpubalance.schedules.placement.packed import Packed
from gpubalance.schedules.placement.timeline import ANY_DEVICES, Timeline, earliest_start, release

UNRELEASED, FRESH, BLOCKED, STARTED = range(4)


@kernel
def next_that_fits(
    packed: Packed,
    timeline: Timeline,
    queue: np.ndarray,
    state: np.ndarray,
    first: int,
    last: int,
    freed: np.ndarray,
    now: int,
    fits: np.ndarray,
) -> int:
    """The first place from `first` to before `last` whose job fits, or -1. Marks its nodes in `fits`."""
    for place in range(first, last):
        job = queue[place]
        worth_a_look = state[place] == FRESH
        # A job that fitted nowhere before can only fit where something has ended since.
        for node in freed[: len(freed) * (state[place] == BLOCKED)]:
            worth_a_look = worth_a_look or _fits_now(packed, timeline, node, job, now)
        if worth_a_look:
            if _mark_nodes(packed, timeline, job, now, fits):
                return place
            state[place] = BLOCKED
    return -1


@inlined
def _fits_now(packed: Packed, timeline: Timeline, node: int, job: int, now: int) -> bool:
    if not packed.duration[job, packed.node_class[node]]:
        return False
    release(timeline, node, now)
    return earliest_start(packed, timeline, node, job, now, now, ANY_DEVICES)[0] == now


@routine
def _mark_nodes(packed: Packed, timeline: Timeline, job: int, now: int, fits: np.ndarray) -> bool:
    """Mark the nodes that fit the job, in GPU types where enough of them do."""
    found = False
    for node in range(len(fits)):
        fits[node] = _fits_now(packed, timeline, node, job, now)
        found |= fits[node]
    if packed.jobs[job].gang == 1:
        return found
    found = False
    for gpu_type in range(len(packed.classes)):
        count = 0
        for node in range(len(fits)):
            count += fits[node] and packed.classes[packed.node_class[node]].gpu_type == gpu_type
        found |= count >= packed.jobs[job].gang
        for node in range(len(fits) * (0 < count < packed.jobs[job].gang)):
            fits[node] &= packed.classes[packed.node_class[node]].gpu_type != gpu_type
    return found
