"""Facts go to standard output, and progress to standard error."""

import json
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpubalance.instances.instance import Instance
from gpubalance.instances.writer import instance_lines
from gpubalance.schedules.budget import Progress
from gpubalance.schedules.result import number


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """A spinner in a terminal, and one line for each stage in a log."""
    if not sys.stderr.isatty():
        yield lambda message: print(message, file=sys.stderr, flush=True)
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda message: status.update(Text(message))


def print_json(facts: Mapping[str, Any]) -> None:
    print(json.dumps(facts))


def print_metrics(metrics: Mapping[str, Any]) -> None:
    for name, value in metrics.items():
        shares = isinstance(value, Mapping) and ", ".join(f"{r} {u:.1%}" for r, u in value.items())
        print(f"{name:12}{shares if isinstance(value, Mapping) else number(value)}")


def deliver(instance: Instance, out: Path | None) -> None:
    if out:
        instance.save(out)
    else:
        sys.stdout.writelines(instance_lines(instance, instance.name))
