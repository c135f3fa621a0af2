"""`lpt`: the longest job first, onto the node where it ends earliest."""

import numpy as np

from gpubalance.schedules.budget import Budget
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.placement.earliest_end import (
    Preference,
    new_draft,
    node_choice,
    place_earliest,
)
from gpubalance.schedules.placement.packed import pack


def search(incumbent: Incumbent, budget: Budget) -> None:
    """Jobs by falling fastest duration. A job may fill a gap; ties go to the first listed."""
    arrays = incumbent.arrays
    draft = new_draft(arrays, pack(arrays), node_choice(arrays))
    order = np.argsort(-arrays.fastest, kind="stable")
    if place_earliest(draft, order, Preference(np.zeros(arrays.duration.shape)), budget):
        incumbent.offer(draft.plan)
