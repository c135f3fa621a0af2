"""The gate's verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from gpubalance.analysis.finished_study import Study
from gpubalance.evaluation.wording import definitions

Outcome = Literal["passed", "failed", "undecided"]
_SHOWN = 10
_UNDECIDED = (
    "undecided: the references are too weak to tell. To settle it, raise reference_time_limit (and "
    "update saved references), use smaller instances, or allow the gap to the bound."
)


@dataclass(frozen=True)
class Offender:
    instance: str
    detail: str
    command: str  # repeats the run


@dataclass(frozen=True)
class Judgement:
    """One limit of one threshold."""

    name: str
    outcome: Outcome
    detail: str
    offenders: Sequence[Offender] = ()

    def offender_lines(self) -> list[str]:
        pairs = ((f"{o.instance}: {o.detail}", f"  {o.command}") for o in self.offenders[:_SHOWN])
        lines = [line for pair in pairs for line in pair]
        return lines + [f"and {len(self.offenders) - _SHOWN} more"] * (len(self.offenders) > _SHOWN)


@dataclass(frozen=True, repr=False)
class GateResult:
    """The gate's verdict. It is true only if every judgement passed.

    Attributes:
        judgements: One for each limit, and one for the runs themselves. Each has a `name`, an
            `outcome` ("passed", "failed" or "undecided"), a `detail` and its `offenders`.
        study: The runs behind them.
    """

    judgements: Sequence[Judgement]
    study: Study

    @property
    def outcome(self) -> Outcome:
        outcomes = {judgement.outcome for judgement in self.judgements}
        worst_first: tuple[Outcome, ...] = ("failed", "undecided")
        return next((each for each in worst_first if each in outcomes), "passed")

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def assert_passed(self) -> None:
        """For pytest: raise `AssertionError` with the whole verdict, unless the gate passed."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(f"\n{self!r}")

    def to_dict(self) -> dict[str, Any]:
        judgements = [asdict(judgement) for judgement in self.judgements]
        return {"passed": self.passed, "outcome": self.outcome, "judgements": judgements}

    def __repr__(self) -> str:
        lines = []
        for judgement in self.judgements:
            detail = judgement.detail
            if judgement.outcome == "undecided":  # each ends in the same advice, which follows once
                detail = detail.partition(". ")[0]
            lines.append(f"{judgement.outcome.upper():10}{judgement.name}: {detail}")
            lines += [f"{'':12}{line}" for line in judgement.offender_lines()]
        legend = definitions(self.study.metrics)
        if any(judgement.outcome == "undecided" for judgement in self.judgements):
            legend.append(_UNDECIDED)
        return "\n".join([*lines, "", *legend, "", f"gate {self.outcome}"])
