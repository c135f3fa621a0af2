"""Judge a study's runs against its thresholds."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from shlex import join
from typing import Any, Literal

import pandas as pd

from gpubalance.evaluation.methods import UsersOwn, split_parameters
from gpubalance.schedules.goal import IMBALANCE
from gpubalance.studies.statistics import by_instance
from gpubalance.studies.study import Study
from gpubalance.studies.study_file import Design, Threshold

Outcome = Literal["passed", "failed", "undecided"]
_SHOWN = 10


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
        lines = [
            line
            for o in self.offenders[:_SHOWN]
            for line in (f"{o.instance}: {o.detail}", f"  {o.command}")
        ]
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
        return (
            "failed"
            if "failed" in outcomes
            else "undecided"
            if "undecided" in outcomes
            else "passed"
        )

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
            lines.append(f"{judgement.outcome.upper():10}{judgement.name}: {judgement.detail}")
            lines += [f"{'':12}{line}" for line in judgement.offender_lines()]
        return "\n".join([*lines, "", f"gate {self.outcome}"])


def judge_study(design: Design, study: Study) -> GateResult:
    judgements = [_judge_runs(design, study.runs)]
    for threshold in design.thresholds:
        judgements += _judge_threshold(design, threshold, _matching(threshold, study.runs))
    return GateResult(judgements, study)


def _judge_runs(design: Design, runs: pd.DataFrame) -> Judgement:
    offenders = [
        Offender(
            run.instance,
            f"{run.method}, seed {run.seed}: {run.status}: {run.reason}",
            _command(design, run),
        )
        for run in runs[runs["makespan"].isna()].itertuples()
    ]
    detail = f"{len(runs) - len(offenders)} of {len(runs)} did"
    return Judgement(
        "every run gives a valid schedule", "failed" if offenders else "passed", detail, offenders
    )


def _matching(threshold: Threshold, runs: pd.DataFrame) -> pd.DataFrame:
    chosen = runs["method"] == threshold.method
    for column in ("family", "jobs", "nodes"):
        if wanted := getattr(threshold, column):
            chosen &= runs[column].isin(wanted)
    if patterns := threshold.instances:
        chosen &= runs["instance"].map(lambda name: any(fnmatchcase(name, p) for p in patterns))
    return runs[chosen]


def _judge_threshold(
    design: Design, threshold: Threshold, runs: pd.DataFrame
) -> Iterator[Judgement]:
    filters = threshold.model_dump(
        include={"instances", "family", "jobs", "nodes"}, exclude_none=True
    )
    scope = "".join(f", {key} {' '.join(map(str, values))}" for key, values in filters.items())
    for kind, limit in threshold.limits.items():
        name = f"{threshold.method} {threshold.metric} {kind} <= {_shown(threshold.metric, limit)}{scope}"
        if runs.empty:
            yield Judgement(name, "failed", "it matches no run: check its method and its filters")
        elif runs["makespan"].isna().any():
            yield Judgement(name, "failed", f"{runs['makespan'].isna().sum()} of its runs failed")
        else:
            yield _judge_limit(design, name, threshold.metric, kind.partition("_")[0], limit, runs)


def _judge_limit(
    design: Design, name: str, metric: str, statistic: str, limit: float, runs: pd.DataFrame
) -> Judgement:
    upper, lower = f"{metric}_gap", f"{metric}_gap_to_best_known"
    gaps = by_instance(runs, [upper, lower]).sort_values([lower, upper], ascending=False)
    # Imbalance and flow are proven to within 1e-6; a makespan's gap has only float noise.
    allowed = limit + (1e-12 if metric == "makespan" else 1e-6)

    def ends(to_best: float, to_bound: float) -> str:
        return (
            f"{_shown(metric, to_bound)} to the bound, {_shown(metric, to_best)} to the best known"
        )

    least, most = gaps[lower].agg(statistic), gaps[upper].agg(statistic)
    detail = f"{ends(least, most)}, on {len(gaps)} instance(s)"
    if most <= allowed:
        return Judgement(name, "passed", detail)
    failed = least > allowed
    if not failed:
        detail += (
            ". The references are too weak to tell. To settle it, raise reference_time_limit (and "
            f"update saved references), use smaller instances, or allow {_shown(metric, most)}"
        )
    worst_runs = {run.instance: run for run in runs.sort_values(upper).itertuples()}
    offenders = [
        Offender(
            row.instance,
            ends(getattr(row, lower), getattr(row, upper)),
            _command(design, worst_runs[row.instance]),
        )
        for row in gaps[gaps[lower if failed else upper] > allowed].itertuples()
    ]
    return Judgement(name, "failed" if failed else "undecided", detail, offenders)


def _shown(metric: str, gap: float) -> str:
    return f"{gap:.4f}" if metric == IMBALANCE else f"{100 * gap:.3g}%"


def _command(design: Design, run: Any) -> str:
    case = next(case for case in design.cases if case.name == run.instance)
    method, settings = next(m for m in design.methods if m.name == run.method), design.settings[0]
    address = method.name
    if isinstance(method, UsersOwn) and isinstance(method.source, str):
        address = method.source + method.name.removeprefix(split_parameters(method.name)[0])
    options = {
        "method": address,
        "objective": ",".join(design.goal.objectives),
        "max-makespan": design.goal.max_makespan,
        "iterations": settings.iterations,
        "time-limit": settings.time_limit,
        "seed": run.seed,
        "workers": settings.workers,
    }
    flags = [
        str(word)
        for key, value in options.items()
        if value is not None
        for word in (f"--{key}", value)
    ]
    solving = join(["gpubalance", "solve", case.file, *flags])
    return f"{case.made_by} && {solving}" if case.made_by else solving
