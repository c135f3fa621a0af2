"""Each job's cheapest mode and start, at prices that vary over time.

Prices are constant between moments. So a run's cost is linear in its start until its start or its
end passes a moment, and the least cost is at such a start.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubalance.schedules.placement.kernels import inlined, kernel

_NEGLIGIBLE = 8  # softnesses above the least cost, from which a start counts for nothing


class Weights(NamedTuple):
    """A sparse matrix [mode, share], by rows."""

    first: np.ndarray
    share: np.ndarray
    weight: np.ndarray
    shares: int


class Market(NamedTuple):
    """Times are whole ticks, as floats. The last moment lies beyond every end, and is unpriced."""

    moments: np.ndarray
    paid: np.ndarray  # [moment, share] the price of the whole share from the first moment on
    weights: Weights
    jobs: np.ndarray  # release, weight, softness, first_mode, modes, and the answers least, soft
    modes: np.ndarray  # duration, last_start, and the answers least, best_start, chance, start


class Usage(NamedTuple):
    """What the jobs use if each takes its starts by chances that fall with their costs."""

    weights: Weights
    slope: np.ndarray  # [moment, share] of the soft costs, in `Market.paid`


def new_offers(most: int) -> np.ndarray:
    indices = [(name, np.int64) for name in ("mode", "opening", "closing")]
    return np.empty(most, indices + [(name, float) for name in ("start", "cost", "odds")])


@kernel
def shop(market: Market, usage: Usage, offers: np.ndarray, first: int, last: int) -> int:
    """Answer for the jobs from `first` to before `last`. Returns how many starts were priced."""
    steps = 0
    for job in market.jobs[first:last]:
        job.least, count = np.inf, 0
        for mode in range(job.first_mode, job.first_mode + job.modes):
            count, priced = _list_starts(market, job, mode, offers, count)
            steps += priced
        _spread(market, usage, job, offers[:count])
    return steps


@inlined
def _list_starts(
    market: Market, job: np.record, index: int, offers: np.ndarray, count: int
) -> tuple[int, int]:
    """Add the mode's starts that cost little more than the least so far."""
    moments, mode, start = market.moments, market.modes[index], job.release
    opening, closing = _span_of(moments, start), _span_of(moments, start + mode.duration)
    mode.least, mode.chance, mode.start, steps = np.inf, 0.0, 0.0, 0
    open_from, open_to = _paid(market, index, opening), _paid(market, index, opening + 1)
    close_from, close_to = _paid(market, index, closing), _paid(market, index, closing + 1)
    while True:
        end, limit = start + mode.duration, job.least + _NEGLIGIBLE * job.softness
        cost = job.weight * (end - job.release)
        if cost > limit:  # no price is negative, so no later start is cheaper
            return count, steps
        by_end = close_from + (close_to - close_from) * _part(moments, closing, end)
        cost += by_end - (open_from + (open_to - open_from) * _part(moments, opening, start))
        steps += 1
        if cost < mode.least:
            mode.least, mode.best_start, job.least = cost, start, min(job.least, cost)
        if cost <= limit:
            offer, count = offers[count], count + 1
            offer.mode, offer.start, offer.cost = index, start, cost
            offer.opening, offer.closing = opening, closing
        if start >= mode.last_start:
            return count, steps
        start = min(moments[opening + 1], moments[closing + 1] - mode.duration, mode.last_start)
        if start >= moments[opening + 1]:
            opening += 1
            open_from, open_to = open_to, _paid(market, index, opening + 1)
        if start + mode.duration >= moments[closing + 1]:
            closing += 1
            close_from, close_to = close_to, _paid(market, index, closing + 1)


@inlined
def _spread(market: Market, usage: Usage, job: np.record, offers: np.ndarray) -> None:
    total = 0.0
    for offer in offers:
        excess = (offer.cost - job.least) / job.softness
        offer.odds = math.exp(-excess) if excess < _NEGLIGIBLE else 0.0
        total += offer.odds
    job.soft = job.least - job.softness * math.log(total)
    for offer in offers:
        if offer.odds:
            chance, mode = offer.odds / total, market.modes[offer.mode]
            mode.chance += chance
            mode.start += chance * offer.start
            _use(market, usage, offer.mode, offer.opening, offer.start, -chance)
            _use(market, usage, offer.mode, offer.closing, offer.start + mode.duration, chance)


@inlined
def _use(market: Market, usage: Usage, mode: int, span: int, time: float, chance: float) -> None:
    weights, later = usage.weights, chance * _part(market.moments, span, time)
    for entry in range(weights.first[mode], weights.first[mode + 1]):
        usage.slope[span, weights.share[entry]] += (chance - later) * weights.weight[entry]
        usage.slope[span + 1, weights.share[entry]] += later * weights.weight[entry]


@inlined
def _paid(market: Market, mode: int, moment: int) -> float:
    weights, total = market.weights, 0.0
    for entry in range(weights.first[mode], weights.first[mode + 1]):
        total += weights.weight[entry] * market.paid[moment, weights.share[entry]]
    return total


@inlined
def _part(moments: np.ndarray, span: int, time: float) -> float:
    return (time - moments[span]) / (moments[span + 1] - moments[span])


@inlined
def _span_of(moments: np.ndarray, time: float) -> int:
    low, high = 0, len(moments) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if moments[middle] <= time else (low, middle)
    return low
