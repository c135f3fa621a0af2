"""Where tasks run: in local processes, or on Dask's workers."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from gpubalance.instances.files.errors import InputError
from gpubalance.schedules.budget import cores
from gpubalance.studies.tasks import Record, Task, perform_all

Keep = Callable[[Task, Record], None]
_LONGEST_BATCH = 25  # a child takes about a second to start, so it serves several tasks


def run_locally(tasks: Sequence[Task], keep: Keep, parallel: int | None = None) -> None:
    """As many at once as the cores allow, given the workers of each."""
    if not tasks:
        return
    lanes = parallel or max(1, cores() // tasks[0].workers)
    count = max(min(lanes, len(tasks)), math.ceil(len(tasks) / _LONGEST_BATCH / lanes) * lanes)
    stop, lock = threading.Event(), threading.Lock()

    def run_batch(batch: Sequence[Task]) -> None:
        for task, record in perform_all(batch, stop) if not stop.is_set() else ():
            with lock:
                keep(task, record)

    with ThreadPoolExecutor(lanes) as pool:
        try:
            pending = {pool.submit(run_batch, tasks[index::count]) for index in range(count)}
            while pending:
                done, pending = wait(pending, timeout=0.1)
                for batch in done:
                    batch.result()
        finally:
            stop.set()


def run_on_dask(tasks: Sequence[Task], keep: Keep, address: str) -> None:
    """Records come back to be stored here. Dask reruns the tasks of a worker that dies."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask: install the extra, as in pip install ".[dask]".'
        ) from None
    if not tasks:
        return
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        futures: dict[Any, Task] = {
            client.submit(_perform, task, pure=False): task for task in tasks
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            task = futures.pop(future)
            try:
                record = future.result()
            except distributed.KilledWorker:
                record = task.failed("its workers kept dying.")
            keep(task, record)


def _perform(task: Task) -> Record:
    return next(record for _, record in list(perform_all([task])))
