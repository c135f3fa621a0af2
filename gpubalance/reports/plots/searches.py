"""Pictures of a search: its convergence, the Pareto front, and the learning curve."""

from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure

from gpubalance.evaluation.pareto import Front
from gpubalance.instances.errors import InputError, unknown
from gpubalance.reports.plots.style import legend_beside, method_style, new_figure
from gpubalance.schedules.bound import strongest
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, OBJECTIVES
from gpubalance.schedules.result import Result


def plot_convergence(results: Result | Iterable[Result], objective: str = MAKESPAN) -> Figure:
    """The best value over time against the proven bound, for a result, several, or a comparison."""
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    shown = [r for r in ([results] if isinstance(results, Result) else results) if r.history]
    if not shown:
        raise InputError("no result has a history: only built-in methods record one.")
    figure, (axes,) = new_figure()
    lines, labels = [], [result.method for result in shown]
    last = max(result.seconds for result in shown)
    for result in shown:
        seconds = [max(step["seconds"], 1e-3) for step in result.history]
        values = [step[objective] for step in result.history]
        style: dict[str, Any] = method_style(result.method) | {"markevery": [len(values) - 1]}
        corners = [*seconds, max(last, seconds[-1])], [*values, values[-1]]
        lines += axes.step(*corners, where="post", **style)
    # A bound that is drawn must hold for every final schedule that is.
    worst = {name: max(result.history[-1][name] for result in shown) for name in OBJECTIVES}
    bounds = [bound.value for r in shown if (bound := strongest(r.bounds, objective, worst))]
    bounds += [gap.bound for r in shown if (gap := r.gaps.get(objective)) and not gap.caps]
    if bounds:
        lines.append(axes.axhline(max(bounds), color="black", linestyle="--", linewidth=1))
        labels.append("proven bound")
    axes.set(xscale="log", xlabel="solve time (s)", ylabel=_axis_label(objective))
    legend_beside(axes, lines, labels)
    return figure


def plot_pareto(front: Front, results: Iterable[Result] = ()) -> Figure:
    """The front of makespan against imbalance, with each result, or a comparison's, placed on it."""
    figure, (axes,) = new_figure()
    handles: list[Any] = []
    labels = []
    for points, label, fill in (
        (front.results, "proven front", "black"),
        (front.unproven, "found, not proven", "white"),
    ):
        if points:
            line = "-" if front.complete else "none"
            style: dict[str, Any] = {"color": "black", "marker": "o", "markerfacecolor": fill}
            style |= {"markersize": 4, "linewidth": 1, "linestyle": line, "zorder": 3}
            handles += axes.step(*_coordinates(points), where="post", **style)
            labels.append(label)
    for result in (result for result in results if result.metrics):
        hollow: Any = {"markersize": 11, "markerfacecolor": "none", "markeredgewidth": 1.6}
        style = method_style(result.method) | hollow
        handles += axes.plot(*_coordinates([result]), linestyle="none", **style)
        labels.append(result.method)
    axes.set(xlabel=_axis_label(MAKESPAN), ylabel=_axis_label(IMBALANCE))
    axes.set_ylim(bottom=0)
    legend_beside(axes, handles, labels)
    return figure


def plot_learning(curve: Any, variant: str) -> Figure:
    figure, panels = new_figure(8, 3, columns=2)
    labels = {"sdolb": "S-DOLB on held-out instances", "loss": "Huber loss"}
    for axes, (column, label) in zip(panels, labels.items(), strict=True):
        axes.plot(curve["updates"], curve[column], markersize=4, **method_style(variant))
        axes.set(xlabel="updates", ylabel=label)
    return figure


def _coordinates(results: Iterable[Result]) -> tuple[list[float], list[float]]:
    points = [(result.metrics[MAKESPAN], result.metrics[IMBALANCE]) for result in results]
    return [x for x, _ in points], [y for _, y in points]


def _axis_label(objective: str) -> str:
    return f"{objective} ({'0 is even' if objective == IMBALANCE else 'instance time units'})"
