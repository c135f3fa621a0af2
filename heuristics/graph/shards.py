"""Deal the nodes into shards that threads can improve at the same time."""

import math

import numpy as np

from gpubalance.heuristics.graph import tuning
from gpubalance.instances.arrays import Arrays


def shard_count(arrays: Arrays, lanes: int) -> int:
    if _by_type(arrays):
        return min(lanes, len(np.unique(arrays.class_type)) - 1) or 1
    wanted = math.ceil(arrays.nodes / tuning.SHARD_NODES / lanes) * lanes
    return max(1, min(wanted, arrays.nodes // tuning.FEWEST_SHARD_NODES))


def deal(arrays: Arrays, count: int, random: np.random.RandomState) -> list[np.ndarray]:
    """Random shards. A gang can move only within one, and stays pinned otherwise."""
    if _by_type(arrays):
        node_type = np.unique(arrays.class_type, return_inverse=True)[1][arrays.node_class]
        shard = random.permutation(node_type.max() + 1)[node_type] % count
        return [np.flatnonzero(shard == index) for index in range(count)]
    order = random.permutation(arrays.nodes)
    if random.random_sample() < 0.5:  # each gets its part of every class
        order = order[np.argsort(arrays.node_class[order], kind="stable")]
    return [order[index::count].copy() for index in range(count)]


def _by_type(arrays: Arrays) -> bool:
    return arrays.gang.max() > 1 and arrays.nodes <= tuning.WHOLE_TYPE_NODES
