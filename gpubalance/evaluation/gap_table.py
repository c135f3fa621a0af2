"""The outcome of `compare`, as a table for a terminal, a notebook, pandas or a script."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from gpubalance.schedules.bound import Bound
from gpubalance.schedules.goal import FLOW, IMBALANCE, MAKESPAN
from gpubalance.schedules.result import Gap, Result, number

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Comparison:
    """Methods on one instance, each with its gaps. Index it by a method's name.

    Attributes:
        instance: The instance's name.
        results: One for each method, in the order given.
        bounds: By objective, the best bound over all schedules.
        shown: The metrics that the table shows.
        notes: What a reader must know beside the table.
    """

    instance: str
    results: Sequence[Result]
    bounds: Mapping[str, Bound]
    shown: Sequence[str]
    notes: Sequence[str]

    def __getitem__(self, method: str) -> Result:
        return {result.method: result for result in self.results}[method]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each method: its metrics, bounds, and both ends of each gap."""
        import pandas as pd

        return pd.DataFrame([result_row(result) for result in self]).set_index("method")

    def to_dict(self) -> dict[str, Any]:
        return {
            "instance": self.instance,
            "bounds": {name: bound.value for name, bound in self.bounds.items()},
            "arguments": {name: bound.argument for name, bound in self.bounds.items()},
            "notes": list(self.notes),
            "results": [result.to_dict() for result in self],
        }

    def __repr__(self) -> str:
        return "\n".join([self.instance, "", text_table(*self._cells()), "", *self.notes])

    def _repr_html_(self) -> str:
        import pandas as pd

        header, rows = self._cells()
        table = pd.DataFrame(rows, columns=header).to_html(index=False)
        return f"<b>{escape(self.instance)}</b>{table}<p>{'<br>'.join(map(escape, self.notes))}</p>"

    def _cells(self) -> tuple[list[str], list[list[str]]]:
        header = ["method", "status"]
        rows = [[r.method + " *" * r.online, r.status] for r in self]
        for name in self.shown:
            with_gap = name in (MAKESPAN, IMBALANCE, FLOW)
            header += [name, "gap"] if with_gap else [name]
            for row, result in zip(rows, self, strict=True):
                value = result.metrics.get(name)
                row.append(number(value) if name == MAKESPAN or value is None else f"{value:.3f}")
                row += [gap_text(name, result.gaps.get(name))] * with_gap
        timed = [[*row, f"{r.seconds:.1f}"] for row, r in zip(rows, self, strict=True)]
        return [*header, "seconds"], timed


def result_row(result: Result) -> dict[str, Any]:
    """A result as the flat row of a DataFrame."""
    row = {name: getattr(result, name) for name in ("method", "status", "online")}
    row |= {name: value for name, value in result.metrics.items() if name != "utilisation"}
    row |= {f"utilisation_{r}": u for r, u in result.metrics.get("utilisation", {}).items()}
    for name, gap in result.gaps.items():
        row |= {
            f"{name}_gap": gap.to_bound,
            f"{name}_gap_to_best_known": gap.to_best_known,
            f"{name}_bound": gap.bound,
            f"{name}_best_known": gap.best_known,
            f"{name}_proven": gap.proven,
        }
        row |= {f"{name}_bound_max_{capped}": cap for capped, cap in gap.caps.items()}
    return row | {"seconds": result.seconds, "reason": result.reason}


def gap_text(objective: str, gap: Gap | None) -> str:
    """One number where the optimum is proven, and else the range that holds the true gap."""
    if gap is None:
        return "-"
    ends = [gap.to_bound] if gap.proven else [gap.to_best_known, gap.to_bound]
    if objective == IMBALANCE:
        return " to ".join(f"{end:.3f}" for end in ends)
    # A gap that is not zero must not print as zero.
    return " to ".join(f"{100 * end:.1{'g' if 0 < end < 5e-4 else 'f'}}" for end in ends) + "%"


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], left: int = 2) -> str:
    """Plain columns; the first `left` of them are text, and the others numbers."""
    from tabulate import tabulate

    cells = [[c if c.isprintable() else repr(c) for c in row] for row in (header, *rows)]
    sides = ["left"] * left + ["right"] * (len(header) - left)
    return tabulate(cells, tablefmt="plain", colalign=sides, disable_numparse=True)
