"""Pictures of a study: the distribution of gaps, their trend, and performance profiles."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpubalance.analysis.finished_study import Study
from gpubalance.analysis.statistics import by_instance, score_table
from gpubalance.drawing.style import method_style, new_figure, plain
from gpubalance.reports.plots.style import gap_label, gap_scale, legend_beside
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN


def plot_gaps(study: Study, metric: str = MAKESPAN, by: str | None = None) -> Figure:
    """Each method's gaps to the bound: one mark for each instance, with the median and quartiles.

    With `by` (such as "jobs" or "family") it draws the mean gap and its 95% interval for each
    value, and in grey the part that may be only the bounds' slack.
    """
    table = study.gaps(metric, by or ())
    methods = list(dict.fromkeys(study.runs["method"]))
    figure, (axes,) = new_figure(height=3.6 if by else 1.2 + 0.45 * len(methods))
    if by:
        _draw_trend(axes, table, methods, metric, by)
        return figure
    gaps, labels = by_instance(study.runs, [f"{metric}_gap"]), []
    for row, method in enumerate(methods):
        own = gaps[gaps["method"] == method]
        values = gap_scale(metric) * own[f"{metric}_gap"].dropna().to_numpy()
        jitter = np.random.RandomState(0).uniform(-0.17, 0.17, len(values))
        style = method_style(method)
        axes.plot(values, row + jitter, linestyle="none", markersize=4, alpha=0.7, **style)
        if len(values):
            low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
            axes.barh(row, high - low, 0.6, low, fill=False, linewidth=0.8)
            axes.vlines(median, row - 0.3, row + 0.3, color="black", linewidth=2)
        failed = table.loc[method, "failed"]
        labels.append(plain(method) + f" ({failed} failed)" * bool(failed))
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(methods)), labels)
    axes.set(ylim=(len(methods) - 0.5, -0.5), xlabel=gap_label(metric))
    return figure


def plot_profile(study: Study, metric: str = MAKESPAN) -> Figure:
    """The share of instances on which each method is within a distance of the best method."""
    study.gaps(metric)  # refuses an unknown metric
    scores = score_table(study.runs, metric)
    behind = scores.sub(scores.min(axis=1), axis=0)
    behind = behind if metric == IMBALANCE else 100 * behind.div(scores.min(axis=1), axis=0)
    behind = behind.fillna(np.inf)
    widest = 1.05 * behind.to_numpy().max(initial=0, where=np.isfinite(behind.to_numpy())) or 1
    figure, (axes,) = new_figure()
    lines = []
    for method in behind:
        steps = np.unique([0, *behind[method][np.isfinite(behind[method])], widest])
        within = 100 * (behind[method].to_numpy() <= steps[:, None] + 1e-9).mean(axis=1)
        marks = {"markevery": max(1, len(steps) // 6), "markersize": 5, **method_style(method)}
        lines += axes.step(steps, within, where="post", **marks)
    unit = "" if metric == IMBALANCE else " (%)"
    axes.set_xlabel(f"{metric} above the best method's{unit}")
    axes.set(ylabel="instances within that (%)", ylim=(-2, 103))
    legend_beside(axes, lines, list(behind))
    return figure


def _draw_trend(axes: Axes, table: pd.DataFrame, methods: list[str], metric: str, by: str) -> None:
    groups, scale = sorted(set(table.index.get_level_values(by))), gap_scale(metric)
    numeric = not isinstance(groups[0], str)
    handles: list[Any] = []
    for index, method in enumerate(methods):
        part = table.xs(method, level="method").reindex(groups) * scale
        x = np.arange(len(groups)) + 0.3 * ((index + 0.5) / len(methods) - 0.5)
        spread = np.nan_to_num([part["mean"] - part["low"], part["high"] - part["mean"]]).clip(0)
        style = {"linestyle": "-" if numeric else "none", "linewidth": 1.2, **method_style(method)}
        handles.append(axes.errorbar(x, part["mean"], spread, markersize=5, **style))
    slack = (table["mean"] - table["to_best_known"]).groupby(level=by).min().reindex(groups) * scale
    handles.append(axes.bar(range(len(groups)), slack.fillna(0), 0.6, color="#DDDDDD", zorder=0))
    crowded = sum(len(str(g)) for g in groups) > 45
    labels = [plain(f"{g:g}" if numeric else g, 24) for g in groups]
    axes.set_xticks(
        range(len(groups)), labels, rotation=30 * crowded, ha="right" if crowded else "center"
    )
    axes.set(xlabel=by, ylabel=gap_label(metric))
    legend_beside(axes, handles, [*methods, "bound to best known"])
