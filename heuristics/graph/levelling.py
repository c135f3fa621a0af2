"""Anneal the choice of nodes alone. Without start times, a move costs a few dozen operations.

A node has *gauges*: its load in each resource, and then its energy rows. Each pays the square of
its distance from a band.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubalance.heuristics.graph import tuning
from gpubalance.heuristics.graph.chance import draw
from gpubalance.schedules.placement.kernels import inlined, kernel
from gpubalance.schedules.placement.packed import Packed


class Gauges(NamedTuple):
    adds: np.ndarray  # [job, class, gauge] what the job adds on a node there
    allowed: np.ndarray  # [job, class]
    slot_job: np.ndarray
    level: np.ndarray  # [node, gauge]
    low: np.ndarray  # [class, gauge]
    high: np.ndarray  # [class, gauge]
    stiffness: np.ndarray  # [gauge]
    cost: np.ndarray  # [node]
    tally: np.ndarray  # one record: random


@kernel
def level(packed: Packed, gauges: Gauges, node: np.ndarray, moves: int, temperature: float) -> None:
    """Move a slot to another node, or swap two. `node` is by slot, as in a plan."""
    chance, nodes = gauges.tally[0], len(gauges.cost)
    for each in range(nodes):
        gauges.cost[each] = _cost_after(packed, gauges, each, -1, -1)
    for _ in range(moves):
        slot, other = int(draw(chance) * len(node)), int(draw(chance) * len(node))
        job, home = gauges.slot_job[slot], node[slot]
        partner, away = gauges.slot_job[other], node[other]
        if draw(chance) >= tuning.LEVELLING_SWAP:
            partner, away = -1, int(draw(chance) * nodes)
        if not _may_move(packed, gauges, node, job, home, away):
            continue
        if partner >= 0 and not _may_move(packed, gauges, node, partner, away, home):
            continue
        at_home = _cost_after(packed, gauges, home, job, partner)
        at_away = _cost_after(packed, gauges, away, partner, job)
        rise = at_home + at_away - gauges.cost[home] - gauges.cost[away]
        if rise < 20 * temperature and rise <= -temperature * math.log(1 - draw(chance)):
            gauges.cost[home], gauges.cost[away] = at_home, at_away
            _move(packed, gauges, node, slot, away)
            if partner >= 0:
                _move(packed, gauges, node, other, home)


@inlined
def _may_move(
    packed: Packed, gauges: Gauges, node: np.ndarray, job: int, home: int, away: int
) -> bool:
    """A gang keeps its GPU type, and its nodes stay distinct."""
    old, new = packed.node_class[home], packed.node_class[away]
    if home == away or not gauges.allowed[job, new]:
        return False
    first, gang = packed.jobs[job].first_slot, packed.jobs[job].gang
    suits = gang == 1 or packed.classes[old].gpu_type == packed.classes[new].gpu_type
    for member in range(first, first + gang):
        suits &= node[member] != away
    return suits


@inlined
def _cost_after(packed: Packed, gauges: Gauges, node: int, leaving: int, joining: int) -> float:
    """Either job may be -1, for none."""
    node_class, cost = packed.node_class[node], 0.0
    leaves, joins = 1.0 * (leaving >= 0), 1.0 * (joining >= 0)
    for gauge in range(len(gauges.stiffness)):
        value = gauges.level[node, gauge] - leaves * gauges.adds[leaving, node_class, gauge]
        value += joins * gauges.adds[joining, node_class, gauge]
        over, under = value - gauges.high[node_class, gauge], gauges.low[node_class, gauge] - value
        cost += gauges.stiffness[gauge] * (max(over, 0.0) ** 2 + max(under, 0.0) ** 2)
    return cost


@inlined
def _move(packed: Packed, gauges: Gauges, node: np.ndarray, slot: int, away: int) -> None:
    job, home = gauges.slot_job[slot], node[slot]
    for gauge in range(len(gauges.stiffness)):
        gauges.level[home, gauge] -= gauges.adds[job, packed.node_class[home], gauge]
        gauges.level[away, gauge] += gauges.adds[job, packed.node_class[away], gauge]
    node[slot] = away
