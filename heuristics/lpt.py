"""`lpt`: the longest job first, onto the node where it ends earliest."""

import numpy as np

from gpubalance.heuristics.placement.earliest_end import node_choice, place_earliest
from gpubalance.heuristics.placement.packing import pack
from gpubalance.heuristics.placement.timeline import new_timeline
from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import empty_plan


def search(arrays: Arrays, goal: Goal, budget: Budget, incumbent: Incumbent) -> None:
    """Jobs by falling fastest duration. A job may fill a gap; ties go to the first listed."""
    packed, plan = pack(arrays), empty_plan(arrays)
    order = np.argsort(-arrays.fastest, kind="stable")
    no_penalty = np.zeros(arrays.duration.shape)
    timeline, choice = new_timeline(packed), node_choice(arrays)
    if place_earliest(packed, timeline, choice, plan, order, budget, no_penalty):
        incumbent.offer(plan)
