"""Judge a study's runs against its thresholds."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from shlex import quote
from typing import Any

import pandas as pd

from gpubalance.analysis.finished_study import Study
from gpubalance.analysis.gate_result import GateResult, Judgement, Offender
from gpubalance.analysis.statistics import by_instance
from gpubalance.methods.registry import split_parameters
from gpubalance.methods.users_own import UsersOwn
from gpubalance.schedules.goal import IMBALANCE
from gpubalance.studies.study_file import Design, Threshold


def judge_study(design: Design, study: Study) -> GateResult:
    judgements = [_judge_runs(design, study.runs)]
    for threshold in design.thresholds:
        judgements += _judge_threshold(design, threshold, _matching(threshold, study.runs))
    return GateResult(judgements, study)


def _judge_runs(design: Design, runs: pd.DataFrame) -> Judgement:
    offenders = []
    for run in runs[runs["makespan"].isna()].itertuples():
        cause = f"{run.method}, seed {run.seed}: {run.status}: {run.reason}"
        offenders.append(Offender(run.instance, cause, _command(design, run)))
    detail = f"{len(runs) - len(offenders)} of {len(runs)} did"
    name = "every run gives a valid schedule"
    return Judgement(name, "failed" if offenders else "passed", detail, offenders)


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
    columns = {"instances", "family", "jobs", "nodes"}
    filters = threshold.model_dump(include=columns, exclude_none=True)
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
        most, least = _shown(metric, to_bound), _shown(metric, to_best)
        return f"{most} to the bound, {least} to the best known"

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
    offenders = []
    for row in gaps[gaps[lower if failed else upper] > allowed].itertuples():
        gap = ends(getattr(row, lower), getattr(row, upper))
        offenders.append(Offender(row.instance, gap, _command(design, worst_runs[row.instance])))
    return Judgement(name, "failed" if failed else "undecided", detail, offenders)


def _shown(metric: str, gap: float) -> str:
    return f"{gap:.4f}" if metric == IMBALANCE else f"{100 * gap:.3g}%"


def _command(design: Design, run: Any) -> str:
    case = next(case for case in design.cases if case.name == run.instance)
    method, budget = next(m for m in design.methods if m.name == run.method), design.budgets[0]
    address = method.name
    if isinstance(method, UsersOwn) and isinstance(method.source, str):
        address = method.source + method.name.removeprefix(split_parameters(method.name)[0])
    options = {
        "method": address,
        "objective": ",".join(design.goal.objectives),
        "max-makespan": design.goal.max_makespan,
        "iterations": budget.iterations,
        "time-limit": budget.time_limit,
        "seed": run.seed,
        "workers": budget.workers,
    }
    flags = [f"--{key} {quote(str(value))}" for key, value in options.items() if value is not None]
    solving = " ".join(["gpubalance solve", quote(case.file), *flags])
    return f"{case.made_by} && {solving}" if case.made_by else solving
