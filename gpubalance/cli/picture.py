"""The `--plot` of `compare` and `pareto`. Without it, they do not load matplotlib."""

from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from gpubalance.instances.files.safeguard import Safeguard, safeguarded, save_or_rescue

if TYPE_CHECKING:
    from gpubalance.evaluation.front import Front
    from gpubalance.evaluation.gap_table import Comparison


def safeguarded_picture(path: Path | None) -> AbstractContextManager[Safeguard]:
    if path:
        from gpubalance.reports.plots.style import picture_kind

        picture_kind(path)
    return safeguarded(path)


def save_pareto(front: "Front | Comparison", path: Path | None) -> None:
    if path:
        from gpubalance.reports.plots.searches import plot_pareto
        from gpubalance.reports.plots.style import save_figure

        save_or_rescue(path, partial(save_figure, plot_pareto(front)))
