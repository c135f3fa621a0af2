"""What the exchange search keeps: each node's sequence of jobs, and the move being tried."""

from typing import NamedTuple

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.schedules.placement.packed import Packed, records
from gpubalance.schedules.placement.timeline import Timeline, new_timeline
from gpubalance.schedules.plan import Plan, copy_plan, empty_plan, node_loads

LONGEST_PATH = 4
_SPARE_PLACES = 16
_TOTALS = {"end": 0, "cost": 0.0, "flow": 0.0, "work": 0.0, "pressure": 0.0}  # of a node


class Layout(NamedTuple):
    """A valid plan, node by node. Threads share it, each working on its own nodes."""

    plan: Plan
    sequence: np.ndarray  # slots; each node has a stretch, in order of start
    nodes: np.ndarray  # [node] first, count, room, shard, end, cost, flow, work, pressure
    load: np.ndarray  # [node, resource] in ticks


class Trial(NamedTuple):
    """One thread's scratch. The arrays by job and slot are valid only where the move reaches."""

    plan: Plan
    jobs: np.ndarray  # [job] key, moved, unpinned
    moved: np.ndarray  # the jobs that the move takes
    touched: np.ndarray  # node, cut, floor, first, count, end, cost, flow, work, pressure
    touched_nodes: np.ndarray  # the nodes of `touched` alone, as `clear` takes them
    position: np.ndarray  # [node] its place in `touched`, or -1
    load: np.ndarray  # [touched, resource]
    entries: np.ndarray  # the touched nodes' new sequences, one after another
    order: np.ndarray  # the jobs to place again
    tally: np.ndarray  # one record: moved, touched, placed, steps, anchor, random
    timeline: Timeline


def new_layout(arrays: Arrays, plan: Plan) -> Layout:
    count = np.bincount(plan.node, minlength=arrays.nodes)
    room = np.minimum(2 * count + _SPARE_PLACES + count.sum() // arrays.nodes, arrays.jobs)
    first = np.cumsum(room) - room
    by_node = np.lexsort((plan.start[arrays.slot_job], plan.node))
    sequence = np.empty(room.sum(), np.int64)
    sequence[np.arange(len(by_node)) + np.repeat(first - np.cumsum(count) + count, count)] = by_node
    nodes = records(first=first, count=count, room=room, shard=0, **_TOTALS)
    return Layout(copy_plan(plan), sequence, nodes, node_loads(arrays, plan))


def new_trial(arrays: Arrays, packed: Packed) -> Trial:
    """A move may touch every node, list every slot and place every job, but each only once."""
    by_node = np.zeros(arrays.nodes, np.int64)
    return Trial(
        plan=empty_plan(arrays),
        jobs=records(key=np.zeros(arrays.jobs), moved=False, unpinned=0),
        moved=np.zeros(LONGEST_PATH, np.int64),
        touched=records(node=by_node, cut=0.0, floor=0, first=0, count=0, **_TOTALS),
        touched_nodes=by_node.copy(),
        position=by_node - 1,
        load=np.zeros((arrays.nodes, arrays.resources)),
        entries=np.zeros(len(arrays.slot_job), np.int64),
        order=np.zeros(arrays.jobs, np.int64),
        tally=records(moved=0, touched=0, placed=0, steps=0, anchor=0.0, random=np.uint64(0)),
        timeline=new_timeline(packed),
    )
