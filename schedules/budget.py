"""What a method may spend."""

import math
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpubalance.instances.files.errors import InputError

Progress = Callable[[str], None]


def silent(message: str) -> None:
    """Progress that nobody watches."""


@dataclass(frozen=True)
class Budget:
    """A deadline, an iteration count, or both; whichever ends first."""

    deadline: float = math.inf  # on the monotonic clock
    iterations: int | None = None
    seed: int = 0
    workers: int = 1
    stop: threading.Event = field(default_factory=threading.Event)
    progress: Progress = silent

    @classmethod
    def starting_now(
        cls,
        time_limit: float | None,
        iterations: int | None = None,
        seed: int = 0,
        workers: int | None = None,
        progress: Progress | None = None,
    ) -> "Budget":
        check_limits(time_limit, iterations, seed, workers)
        deadline = math.inf if time_limit is None else time.monotonic() + time_limit
        return cls(deadline, iterations, seed, workers or cores(), progress=progress or silent)

    @property
    def remaining(self) -> float:
        """Seconds left."""
        return 0.0 if self.stop.is_set() else max(0.0, self.deadline - time.monotonic())

    @property
    def spent(self) -> bool:
        return self.remaining == 0

    def share(self, fraction: float, most_seconds: float = math.inf) -> "Budget":
        """A part of what is left. A run with no deadline gets none, so that it repeats."""
        seconds = min(self.remaining * fraction, most_seconds)
        return replace(
            self,
            deadline=time.monotonic() + seconds if self.deadline < math.inf else math.inf,
            iterations=self.iterations and max(1, round(self.iterations * fraction)),
        )


def check_limits(
    time_limit: float | None, iterations: int | None, seed: int, workers: int | None
) -> None:
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"the time limit must be above 0 and finite, not {time_limit}.")
    if iterations is not None and iterations < 1:
        raise InputError(f"iterations must be at least 1, not {iterations}.")
    if not 0 <= seed < 2**31:
        raise InputError(f"the seed must be from 0 to {2**31 - 1}, not {seed}.")
    if workers is not None and not 1 <= workers <= 1024:
        raise InputError(f"workers must be from 1 to 1024, not {workers}.")


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
