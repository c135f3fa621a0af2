"""The two kinds of work in a study, and how a batch of them runs in a child process."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpubalance.evaluation.isolation import Child, MethodError, Send, Stop
from gpubalance.evaluation.methods import BUILT_IN, BuiltIn, Method
from gpubalance.evaluation.references import References
from gpubalance.evaluation.results import library_versions
from gpubalance.evaluation.running import GRAPH
from gpubalance.evaluation.solving import Settings, prepare, run_method
from gpubalance.evaluation.user_code import Caller, cpu_clock
from gpubalance.evaluation.warming import warm_up
from gpubalance.instances.files.errors import InputError
from gpubalance.instances.instance import Instance
from gpubalance.schedules.bound import undominated
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import TooLargeError
from gpubalance.schedules.result import Result, bound_entry
from gpubalance.studies.evidence import objectives_of

Record = dict[str, Any]
_START_SECONDS = 300  # for imports, and for compiling on a fresh worker
_CAPS_ABOVE_BEST = (1.02, 1.05, 1.1, 1.2, 1.5)


@dataclass(frozen=True)
class Run:
    """One method and seed on one instance. Its record is a result file."""

    key: str
    released_key: str
    instance: Instance
    method: Method
    goal: Goal
    settings: Settings
    timeout: float

    @property
    def workers(self) -> int:
        return self.settings.workers or 1

    def prepare(self, caller: Caller) -> None:
        with suppress(TooLargeError):
            if isinstance(self.method, BuiltIn):
                prepare(self.method, self.instance)
            else:
                caller.prepare(self.method)

    def perform(self, caller: Caller) -> Record:
        began = cpu_clock() + caller.cpu_seconds
        try:
            result = run_method(
                self.instance, self.method, self.goal, self.settings, ask=caller.ask
            )
        except TooLargeError as error:
            return self.failed(str(error), "skipped")
        except (MethodError, InputError) as error:
            return self.failed(str(error))
        return result.to_dict() | {
            "cpu_seconds": round(cpu_clock() + caller.cpu_seconds - began, 3)
        }

    def failed(self, reason: str, status: Any = "error") -> Record:
        return Result(self.instance.name, self.method.name, status, reason=reason).to_dict()


@dataclass(frozen=True)
class Reference:
    """Bounds and good schedules for one instance, found without the methods under study."""

    key: str
    instance: Instance
    metrics: Sequence[str]
    max_makespan: float | None
    time_limit: float
    workers: int

    @property
    def timeout(self) -> float:
        return 2 * self.time_limit + 120

    def prepare(self, caller: Caller) -> None:
        warm_up(GRAPH)

    def perform(self, caller: Caller) -> Record:
        budget, known = (
            Settings(self.time_limit, workers=self.workers).budget(),
            References(self.instance),
        )
        goal = Goal(tuple(name for name in (MAKESPAN, IMBALANCE) if name in self.metrics))
        method = BUILT_IN["cpsat" if len(self.instance.jobs) <= 100 else "graph"]
        settings = Settings(
            self.time_limit * (0.7 if len(self.metrics) == 1 else 0.5), workers=self.workers
        )
        try:
            known.learn(run_method(self.instance, method, goal, settings))
        except TooLargeError:
            known.learn(run_method(self.instance, GRAPH, goal, settings))
        least = known.best_known(MAKESPAN, {})
        known.prove_for(
            self.metrics,
            [least],
            self.max_makespan,
            budget.share(0.7 if IMBALANCE in self.metrics else 1),
        )
        if IMBALANCE in self.metrics and not known.prove_front(budget.share(0.7)):
            known.prove_for(
                [IMBALANCE], [round(least * f, 3) for f in _CAPS_ABOVE_BEST], None, budget
            )
        return {
            "name": self.instance.name,
            "metrics": list(self.metrics),
            "time_limit": self.time_limit,
            "bounds": [bound_entry(bound) for bound in undominated(known.bounds)],
            "proven_by": library_versions()["gpubalance"],
            "known": [
                objectives_of(result.metrics) | {"placements": result.to_dict()["placements"]}
                for result in known.results
            ],
        }

    def failed(self, reason: str) -> Record:
        raise MethodError(f"the reference for {self.instance.name} failed: {reason}")


Task = Run | Reference


def perform_all(tasks: Sequence[Task], stop: Stop | None = None) -> Iterator[tuple[Task, Record]]:
    """Each task's record as it ends. A crash or a hang costs one task, and a new child goes on."""
    left = sorted(tasks, key=lambda task: task.method.name if isinstance(task, Run) else "")
    while left:
        with Child(partial(_perform_here, left), threads=left[0].workers) as child:
            try:
                while left:
                    next(child.messages(time.monotonic() + _START_SECONDS, stop))
                    record = next(child.messages(time.monotonic() + left[0].timeout, stop))
                    yield left.pop(0), record
                return
            except TimeoutError:
                reason = f"it did not finish within {left[0].timeout:.3g} s."
            except MethodError as error:
                reason = str(error)
        if stop and stop.is_set():
            return
        yield left[0], left.pop(0).failed(reason)


def _perform_here(tasks: Sequence[Task], send: Send) -> None:
    """This process judges, so a user's function runs in yet another."""
    with Caller() as caller:
        for task in tasks:
            task.prepare(caller)
            send(None)
            send(task.perform(caller))
