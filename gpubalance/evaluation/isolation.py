"""Run a task in a child process that can be killed, and hear from it as it goes.

The child is a `subprocess`, since Dask's workers may not start `multiprocessing` ones. It has its
own process group, so that Ctrl-C reaches only the parent, and it ends when its parent does.
"""

import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, Self

import cloudpickle

from gpubalance.instances.files.errors import InputError
from gpubalance.schedules.bound import ContradictionError
from gpubalance.schedules.incumbent import TooLargeError

Send = Callable[[Any], None]
_POLL_SECONDS = 0.05
_BOOT = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from gpubalance.evaluation.isolation import serve; serve()"
)


class MethodError(RuntimeError):
    """A method raised, crashed, overran its time limit, or returned an invalid schedule."""


class Child:
    """`task(send)` in another process, from entering the block to leaving it."""

    def __init__(self, task: Callable[[Send], object], threads: int | None = None) -> None:
        try:
            self._task = pickle.dumps(sys.path) + cloudpickle.dumps(task)
        except (pickle.PicklingError, TypeError) as error:
            raise MethodError(f"it cannot be sent to another process: {error}") from None
        limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS") if threads else ()
        self._environment = os.environ | dict.fromkeys(limits, str(threads))
        self._inbox: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _BOOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
        )
        self._talker = threading.Thread(target=self._talk, daemon=True)
        self._talker.start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if hasattr(os, "killpg"):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._talker.join(1)
        with suppress(OSError):
            self._process.stdin.close()  # type: ignore[union-attr]

    def messages(
        self, deadline: float = math.inf, stop: threading.Event | None = None
    ) -> Iterator[Any]:
        """What the task sends, until it returns.

        Raises:
            TimeoutError: At the deadline, or when `stop` is set.
            MethodError: If the task raised or its process died.
        """
        while True:
            try:
                kind, content = self._inbox.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                kind, content = "nothing", None
            if kind == "done":
                return
            if kind == "raised":
                raise content
            if kind == "sent":
                yield content
            if self._inbox.empty() and (time.monotonic() > deadline or (stop and stop.is_set())):
                raise TimeoutError

    def _talk(self) -> None:
        process = self._process
        assert process.stdin
        assert process.stdout
        with process.stdout, suppress(EOFError, OSError, pickle.UnpicklingError):
            process.stdin.write(self._task)
            process.stdin.flush()
            while True:
                self._inbox.put(pickle.load(process.stdout))
        code = process.wait()
        cause = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self._inbox.put(("raised", MethodError(f"its process {cause}.")))


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code."""
    ours = os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours, sys.prefix, sys.base_prefix, "<frozen"))
    ]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def serve() -> None:
    """The child's side."""
    channel, orders = os.fdopen(os.dup(1), "wb"), os.fdopen(os.dup(0), "rb", buffering=0)
    os.dup2(2, 1)  # what the task prints must not mix with its messages
    lock = threading.Lock()

    def post(kind: str, content: Any = None) -> None:
        with lock:
            channel.write(cloudpickle.dumps((kind, content)))
            channel.flush()

    try:
        task = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_exit_with_parent, args=(orders,), daemon=True).start()
        task(lambda message: post("sent", message))
    except (InputError, MethodError, TooLargeError, ContradictionError) as error:
        post("raised", error)
    except BaseException as error:
        post("raised", MethodError(describe(error)))
    else:
        post("done")
    os._exit(0)


def _exit_with_parent(orders: IO[bytes]) -> None:
    orders.read()
    os._exit(1)
