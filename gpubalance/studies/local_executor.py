"""Tasks in local processes."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context

from gpubalance.schedules.budget import cores
from gpubalance.studies.tasks import Record, Task, perform_all

Keep = Callable[[Task, Record], None]
_LONGEST_BATCH = 25  # a child takes about a second to start, so it serves several tasks


def run_locally(tasks: Sequence[Task], keep: Keep, parallel: int | None = None) -> None:
    """As many at once as the cores allow, given the workers of each."""
    if not tasks:
        return
    lanes = parallel or max(1, cores() // tasks[0].budget.workers)
    count = max(min(lanes, len(tasks)), math.ceil(len(tasks) / _LONGEST_BATCH / lanes) * lanes)
    stop, lock = threading.Event(), threading.Lock()

    def run_batch(batch: Sequence[Task]) -> None:
        for task, record in perform_all(batch, stop) if not stop.is_set() else ():
            with lock:
                keep(task, record)

    with ThreadPoolExecutor(lanes) as pool:
        try:
            # The context carries the safeguard that rescues a record which cannot be stored.
            batches = (tasks[index::count] for index in range(count))
            pending = {pool.submit(copy_context().run, run_batch, batch) for batch in batches}
            while pending:
                done, pending = wait(pending, timeout=0.1)
                for batch in done:
                    batch.result()
        finally:
            stop.set()
