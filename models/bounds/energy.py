"""The energy LP: the work put on a class of nodes must fit between a moment and the makespan."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpubalance.instances.arrays import Arrays
from gpubalance.instances.errors import DeclinedError
from gpubalance.models.bounds.price_lp import Row, spread
from gpubalance.models.shares import Share, lifted_shares, plain_shares
from gpubalance.schedules.bound import Bound
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.store import Store

_NO_TIME = Budget(time_limit=0)
_GUESSES = 8
_MOMENTS = 16
_ROUNDS = 6
_NEW_ROWS_PER_CLASS = 3
_WORTHWHILE = 1 + 1e-4
RowAndShare = tuple[Row, np.ndarray]


@dataclass(frozen=True)
class Energy:
    """A solved energy LP: its bound, and the prices that prove it."""

    ticks: float
    argument: str
    rows: list[Row]
    shares: list[np.ndarray]  # [row][job]
    prices: np.ndarray  # [row]
    nodes_taken: np.ndarray  # [job, class]

    def bound(self, arrays: Arrays) -> Bound:
        return Bound(MAKESPAN, arrays.time(max(0, math.ceil(self.ticks))), self.argument)

    def rates(self, arrays: Arrays) -> np.ndarray:
        """[job, class] the price of one tick of the job on one node."""
        rate = np.zeros((arrays.jobs, arrays.classes))
        for row, share, price in zip(self.rows, self.shares, self.prices, strict=True):
            rate[:, row.node_class] += price * share / arrays.class_size[row.node_class]
        return rate

    def least_work(self, arrays: Arrays) -> np.ndarray:
        """[job] the price of its cheapest run, in ticks of the whole cluster."""
        cost = np.where(arrays.eligible, self.rates(arrays) * arrays.duration, np.inf)
        return cost.min(axis=1) * arrays.gang

    def worth(self, arrays: Arrays) -> np.ndarray:
        """[class] the price of one tick of a whole node, which its jobs' rates never pass."""
        classes = [row.node_class for row in self.rows]
        return np.bincount(classes, self.prices, arrays.classes) / arrays.class_size


class _Solved(NamedTuple):
    plain: Bound
    lifted: Energy
    finished: bool


def prove(incumbent: Incumbent, budget: Budget) -> None:
    """Solve the LP, unless the store has it. One that time cut short goes on from its prices."""
    arrays, lps = incumbent.arrays, incumbent.store.lps
    if not (solved := lps.get(Energy)):
        plain = solve_energy(arrays, budget)
        solved = _Solved(plain.bound(arrays), lift_energy(arrays, plain, budget), not budget.spent)
    elif not (solved.finished or budget.spent):
        resumed = _with_rows(arrays, arrays.eligible, solved.lifted, [], budget)
        solved = _Solved(solved.plain, lift_energy(arrays, resumed, budget), not budget.spent)
    lps[Energy] = solved
    incumbent.prove(solved.plain)  # first, so that it wins a tie
    incumbent.prove(solved.lifted.bound(arrays))


def energy_in(store: Store) -> Energy:
    """The lifted LP, once `prove` has run."""
    if Energy not in store.lps:
        raise DeclinedError("it needs the energy LP, which does not support this instance.")
    return store.lps[Energy].lifted


def solve_energy(arrays: Arrays, budget: Budget, allowed: np.ndarray | None = None) -> Energy:
    """The LP over plain shares, with rows for release times where they bind."""
    allowed = arrays.eligible if allowed is None else allowed
    pairs = [(c, s.fraction) for c in range(arrays.classes) for s in plain_shares(arrays, c)]
    pairs = pairs or [(0, np.zeros(arrays.jobs))]
    rows = [energy_row(arrays, c, share, int(arrays.release.min())) for c, share in pairs]
    guesses = (spread(arrays, allowed, rows, _NO_TIME, first_prices=p) for p in _guesses(arrays))
    first = max(guesses, key=lambda guess: guess.bound, default=None)
    solved = spread(arrays, allowed, rows, budget, first_prices=first.prices if first else None)
    shares = [share for _, share in pairs]
    energy = Energy(solved.bound, "energy LP", rows, shares, solved.prices, solved.nodes_taken)
    return _tightened(arrays, allowed, energy, budget, lifted=False)


def lift_energy(
    arrays: Arrays, energy: Energy, budget: Budget, allowed: np.ndarray | None = None
) -> Energy:
    """The LP again, with the lifted shares that its solution breaks."""
    allowed = arrays.eligible if allowed is None else allowed
    return _tightened(arrays, allowed, energy, budget, lifted=True)


def energy_row(arrays: Arrays, node_class: int, share: np.ndarray, moment: int) -> Row:
    """`moment` + the work per node that must come after it ≤ makespan.

    This needs `moment` ≤ makespan, which holds for any release time.
    """
    work = share * _time_after(arrays, node_class, moment) / arrays.class_size[node_class]
    return Row(node_class, work, float(moment))


def broken_rows(
    arrays: Arrays, nodes_taken: np.ndarray, ticks: float, budget: Budget, lifted: bool = True
) -> list[RowAndShare]:
    """For each class, the few rows that this spread of jobs takes furthest past `ticks`."""
    moments = np.unique(np.quantile(arrays.release, np.linspace(0, 1, _MOMENTS), method="lower"))
    shares = lifted_shares if lifted else plain_shares
    return [
        pair
        for c in range(arrays.classes)
        if not budget.spent and ticks < math.inf
        for pair in _most_broken(arrays, c, nodes_taken, ticks, moments, shares(arrays, c), budget)
    ]


def _guesses(arrays: Arrays) -> Iterator[np.ndarray]:
    """Prices on one resource, by each class's capacity and speed: a fair bound if time runs out."""
    speed = arrays.fastest[:, None] / np.maximum(arrays.duration, 1) * arrays.eligible
    supply = speed.sum(axis=0) / np.maximum(arrays.eligible.sum(axis=0), 1) * arrays.class_size
    classes, resources = arrays.capacity.nonzero()  # in the order of the rows
    for r in range(min(arrays.resources, _GUESSES)):
        yield (resources == r) * supply[classes] * arrays.capacity[classes, resources]


def _time_after(arrays: Arrays, node_class: int, moment: int) -> np.ndarray:
    duration = arrays.duration[:, node_class]
    return np.clip(arrays.release + duration - moment, 0, duration)


def _tightened(
    arrays: Arrays, allowed: np.ndarray, energy: Energy, budget: Budget, lifted: bool
) -> Energy:
    for _ in range(_ROUNDS if lifted or np.ptp(arrays.release) else 0):
        if not (broken := broken_rows(arrays, energy.nodes_taken, energy.ticks, budget, lifted)):
            break
        argument = "lifted LP" if lifted else "energy with release times"
        energy = _with_rows(arrays, allowed, replace(energy, argument=argument), broken, budget)
    return energy


def _with_rows(
    arrays: Arrays, allowed: np.ndarray, energy: Energy, new: list[RowAndShare], budget: Budget
) -> Energy:
    rows, shares = energy.rows + [row for row, _ in new], energy.shares + [s for _, s in new]
    prices = np.concatenate([energy.prices, np.zeros(len(new))])
    solved = spread(arrays, allowed, rows, budget, first_prices=prices)
    return Energy(solved.bound, energy.argument, rows, shares, solved.prices, solved.nodes_taken)


def _most_broken(
    arrays: Arrays,
    node_class: int,
    nodes_taken: np.ndarray,
    ticks: float,
    moments: np.ndarray,
    shares: Iterable[Share],
    budget: Budget,
) -> list[RowAndShare]:
    taken = nodes_taken[:, node_class] / arrays.class_size[node_class]
    time = np.array([taken * _time_after(arrays, node_class, moment) for moment in moments])
    found: dict[float, tuple[np.ndarray, int]] = {}
    for share in shares:
        if budget.spent:
            break
        level = moments + np.einsum("mj,j->m", time, fraction := share.fraction)
        if level.max() > ticks * _WORTHWHILE:
            found.setdefault(float(level.max()), (fraction, int(moments[level.argmax()])))
            if len(found) > _NEW_ROWS_PER_CLASS:
                del found[min(found)]
    return [(energy_row(arrays, node_class, *pair), pair[0]) for pair in found.values()]
