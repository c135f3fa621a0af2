"""The field's usual rules, each a score for the nodes that fit. docs/methods.md states them."""

from collections.abc import Callable

import numpy as np

from gpubalance.heuristics.online.dispatcher import Decision, Dispatcher, Policy
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.incumbent import Incumbent

_TIE_DECIMALS = 12  # equal scores must tie, whatever the order of their sums


def _baseline(
    make_policy: Callable[[int], Policy], usual_queue: str = "arrival", strict: bool = False
) -> Callable[..., None]:
    def search(incumbent: Incumbent, budget: Budget, queue: str = usual_queue) -> None:
        dispatcher = Dispatcher(incumbent.arrays, queue, strict)
        if plan := dispatcher.run(make_policy(budget.seed), budget):
            incumbent.offer(plan)

    return search


def share_needed(cluster: Dispatcher, decision: Decision) -> np.ndarray:
    """[fitting node, resource]"""
    return cluster.arrays.demand[decision.job] * cluster.per_capacity[decision.nodes]


def spread_after(cluster: Dispatcher, decision: Decision) -> np.ndarray:
    """[fitting node] the cluster's S-DOLB if the job went there."""
    now, count = cluster.utilisation, np.count_nonzero(cluster.capacity, axis=0)
    before, needed = now[decision.nodes], share_needed(cluster, decision)
    mean = (now.sum(axis=0) + needed) / count
    mean_square = ((now**2).sum(axis=0) - before**2 + (before + needed) ** 2) / count
    return np.sqrt(np.maximum(mean_square - mean**2, 0).round(14)).sum(axis=1)


def _free_after(cluster: Dispatcher, decision: Decision) -> np.ndarray:
    """[fitting node] the mean free share after placing, over the resources that it has."""
    nodes = decision.nodes
    free = cluster.capacity[nodes] - cluster.used[nodes] - cluster.arrays.demand[decision.job]
    kinds = np.maximum(np.count_nonzero(cluster.capacity[nodes], axis=1), 1)
    return ((free * cluster.per_capacity[nodes]).sum(axis=1) / kinds).round(_TIE_DECIMALS)


def _alignment(cluster: Dispatcher, decision: Decision) -> np.ndarray:
    free = 1 - cluster.utilisation[decision.nodes]
    return (share_needed(cluster, decision) * free).sum(axis=1).round(_TIE_DECIMALS)


def _duration(cluster: Dispatcher, decision: Decision) -> np.ndarray:
    return cluster.arrays.duration[decision.job, cluster.arrays.node_class[decision.nodes]]


def _in_turn(seed: int) -> Policy:
    next_node = 0

    def distance(cluster: Dispatcher, decision: Decision) -> np.ndarray:
        nonlocal next_node
        ahead = (decision.nodes - next_node) % cluster.arrays.nodes
        next_node = decision.nodes[ahead.argmin()] + 1
        return ahead

    return distance


def _at_random(seed: int) -> Policy:
    draws = np.random.RandomState(seed)
    return lambda cluster, decision: draws.random_sample(len(decision.nodes))


round_robin = _baseline(_in_turn)
random = _baseline(_at_random)
fifo = _baseline(lambda _: lambda cluster, decision: decision.nodes, strict=True)
sjf = _baseline(lambda _: _duration, usual_queue="shortest")
least_allocated = _baseline(lambda _: lambda *state: -_free_after(*state))
best_fit = _baseline(lambda _: _free_after)
tetris = _baseline(lambda _: lambda *state: -_alignment(*state))
most_even = _baseline(lambda _: lambda *state: spread_after(*state).round(_TIE_DECIMALS))
