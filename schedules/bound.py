"""A proven lower bound, and the schedules that it speaks of."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gpubalance.schedules.goal import is_within, noise


class ContradictionError(RuntimeError):
    """A bound lies above a checked schedule in its scope. This is always a bug: report it."""


@dataclass(frozen=True)
class Bound:
    """No schedule that meets `caps` has `objective` below `value`.

    Attributes:
        objective: "makespan", "imbalance" or "flow".
        value: In the user's units; infinite if no schedule meets the caps.
        argument: What proved it.
        caps: The scope: the most that each other objective may be. Empty for all schedules.
    """

    objective: str
    value: float
    argument: str
    caps: Mapping[str, float] = field(default_factory=dict)

    def covers(self, values: Mapping[str, float]) -> bool:
        """Whether every schedule that is no worse than `values` is in scope."""
        return is_within(values, self.caps)

    def __float__(self) -> float:
        return float(self.value)


def strongest(bounds: Iterable[Bound], objective: str, values: Mapping[str, float]) -> Bound | None:
    """The highest bound on `objective` that covers `values`; the first proven wins a tie."""
    valid = [bound for bound in bounds if bound.objective == objective and bound.covers(values)]
    return max(valid, key=lambda bound: bound.value, default=None)


def rules_out(bounds: Iterable[Bound], caps: Mapping[str, float]) -> bool:
    """Whether the bounds prove that no schedule meets the caps."""
    return any(
        bound.covers(caps)
        and (bound.value == math.inf or bound.value > caps.get(bound.objective, math.inf))
        for bound in bounds
    )


def require_consistent(bounds: Iterable[Bound], values: Mapping[str, float]) -> None:
    """Raise `ContradictionError` if a checked schedule with these values beats a bound."""
    for bound in bounds:
        value = values[bound.objective]
        if bound.covers(values) and bound.value > value + noise(bound.objective, value):
            raise ContradictionError(
                f'"{bound.argument}" claims {bound.objective} ≥ {bound.value} under '
                f"{dict(bound.caps) or 'no caps'}, but a checked schedule has {value}. "
                "Do not use this bound, and please report the instance."
            )


def require_possible(bound: Bound) -> None:
    """Raise `ContradictionError` for "infeasible" without a cap."""
    if bound.value == math.inf and not bound.caps:
        raise ContradictionError(
            f'"{bound.argument}" claims that there is no schedule, but the jobs can always run '
            "one after another. Please report the instance."
        )


def undominated(bounds: Sequence[Bound]) -> list[Bound]:
    return [bound for bound in bounds if strongest(bounds, bound.objective, bound.caps) is bound]
