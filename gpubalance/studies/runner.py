"""Do what a study still lacks, and gather one row for each run."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from gpubalance.evaluation.comparison import result_row
from gpubalance.evaluation.methods import Method, UsersOwn
from gpubalance.evaluation.references import References
from gpubalance.instances.files.errors import InputError, InputWarning
from gpubalance.schedules.budget import Progress, cores, silent
from gpubalance.schedules.goal import MAKESPAN, OBJECTIVES
from gpubalance.schedules.metrics import longest_job
from gpubalance.schedules.result import Result
from gpubalance.schedules.result_format import BoundEntry
from gpubalance.studies.dask_executor import run_on_dask
from gpubalance.studies.executors import run_locally
from gpubalance.studies.fingerprints import digest, method_fingerprint, package_fingerprint
from gpubalance.studies.store import Store, read_references, write_references
from gpubalance.studies.study_file import Case, Design
from gpubalance.studies.tasks import Record, Reference, Run, Task

_USERS_TIMEOUT = 60  # seconds, where no time limit says when a run hangs
_BUILT_IN_TIMEOUT = 3600


@dataclass
class Runner:
    design: Design
    store: Store
    scheduler: str | None = None
    parallel: int | None = None
    progress: Progress = silent
    performed: int = field(default=0, init=False)  # runs that were not found in the store

    def __post_init__(self) -> None:
        if self.parallel is not None and self.parallel < 1:
            raise InputError(f"parallel must be at least 1, not {self.parallel}.")

    def references(self, update: bool = False) -> dict[str, Record]:
        """By instance digest: from the committed file, from the store, or found now."""
        design, path = self.design, self.design.references
        if update and not path:
            raise InputError(
                f'{design.path}: name the file to update, as in references = "references.json".'
            )
        saved = read_references(path) if path and path.exists() else {}
        usable = {
            key: entry
            for key, entry in saved.items()
            if set(design.metrics) <= set(entry["metrics"])
            and not (update and entry["time_limit"] < design.reference_time_limit)
        }
        instances = {case.instance._digest: case.instance for case in design.cases}
        tasks = {
            key: self._reference_task(instance)
            for key, instance in instances.items()
            if key not in usable
        }
        if path and tasks and not update:
            warnings.warn(
                f"{path} has no reference for {len(tasks)} instance(s), which are new or have changed. "
                "They are found now; --update-references saves them.",
                InputWarning,
                stacklevel=2,
            )
        self._perform(
            "references", [t for t in tasks.values() if self.store.reference(t.key) is None]
        )
        found = {
            key: usable.get(key) or self.store.reference(tasks[key].key) or {} for key in instances
        }
        if update and path:
            write_references(path, found)
        return found

    def runs(self, references: Mapping[str, Record], rerun: bool = False) -> pd.DataFrame:
        """One row for each run. Failed runs are tried again, and with `rerun` all are."""
        fingerprints = [method_fingerprint(method) for method in self.design.methods]
        planned = [(case, list(self._run_tasks(case, fingerprints))) for case in self.design.cases]
        tasks = {task.key: task for _, runs in planned for task in runs}
        missing = [task for task in tasks.values() if rerun or not self._is_stored(task)]
        self.performed = len(missing)
        self._perform("runs", missing)
        rows = [
            row
            for case, runs in planned
            for row in self._rows(case, runs, references[case.instance._digest])
        ]
        return _in_order(pd.DataFrame(rows), self.design.metrics)

    def _reference_task(self, instance: Any) -> Reference:
        design = self.design
        content = (
            sorted(design.metrics),
            design.goal.max_makespan,
            float(design.reference_time_limit),
        )
        key = digest(instance._digest, content, package_fingerprint())
        workers = max(
            design.settings[0].workers or 1, min(2, cores())
        )  # one worker searches poorly
        return Reference(
            key,
            instance,
            design.metrics,
            design.goal.max_makespan,
            design.reference_time_limit,
            workers,
        )

    def _run_tasks(self, case: Case, fingerprints: Sequence[str]) -> Iterator[Run]:
        design = self.design
        for method, fingerprint in zip(design.methods, fingerprints, strict=True):
            for settings in design.settings:
                key = digest(
                    case.instance._digest, fingerprint, design.goal, settings, package_fingerprint()
                )
                timeout = design.timeout or _timeout(method, settings.time_limit, case)
                yield Run(key, case.instance, method, design.goal, settings, timeout)

    def _is_stored(self, task: Run) -> bool:
        return (self.store.run(task.key) or {}).get("status", "error") != "error"

    def _perform(self, what: str, tasks: Sequence[Task]) -> None:
        done = 0

        def keep(task: Task, record: Record) -> None:
            nonlocal done
            if isinstance(task, Run):
                self.store.keep_run(task.key, record)
            else:
                self.store.keep_reference(task.key, task.instance._digest, record)
            done += 1
            self.progress(f"{what}: {done} of {len(tasks)}")

        if tasks:
            self.progress(f"{what}: 0 of {len(tasks)}")
        if self.scheduler:
            run_on_dask(tasks, keep, self.scheduler, self.design.settings[0].workers or 1)
        else:
            run_locally(tasks, keep, self.parallel)

    def _rows(self, case: Case, runs: Sequence[Run], reference: Record) -> Iterator[dict[str, Any]]:
        records = [
            _without_placements(self.store.run(run.key) or run.failed("its file is lost."))
            for run in runs
        ]
        # The runs' own bounds are left out, so that adding a method does not move the others' gaps.
        known = References(
            case.instance,
            [BoundEntry(**entry).bound() for entry in reference["bounds"]],
            reference["known"]
            + [{n: r["metrics"][n] for n in OBJECTIVES} for r in records if r["metrics"]],
        )
        only_longest_job = known.best_known(MAKESPAN, {}) == longest_job(case.instance)
        for run, record in zip(runs, records, strict=True):
            facts = {
                name: record[name] for name in ("status", "metrics", "seconds", "reason", "online")
            }
            result = Result(case.name, run.method.name, **facts)
            if result.metrics:
                result = replace(
                    result, gaps={m: known.gap(m, result.metrics) for m in self.design.metrics}
                )
            yield {
                "instance": case.name,
                "family": case.family,
                "jobs": len(case.instance.jobs),
                "nodes": len(case.instance.nodes),
                **case.knobs,
                "seed": run.settings.seed,
                **result_row(result),
                "cpu_seconds": record.get("cpu_seconds"),
                "workers": run.workers,
                "only_longest_job": only_longest_job,
                "key": run.key,
            }


def _timeout(method: Method, time_limit: float | None, case: Case) -> float:
    for_checking = len(case.instance.jobs) * 2e-4
    if isinstance(method, UsersOwn):
        return (1.1 * time_limit + 5 if time_limit else _USERS_TIMEOUT) + for_checking
    return (2 * time_limit + 30 if time_limit else _BUILT_IN_TIMEOUT) + for_checking


def _without_placements(record: Record) -> Record:
    return {key: value for key, value in record.items() if key != "placements"}


def _in_order(runs: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """The same columns whichever runs failed."""
    first = [
        "instance",
        "family",
        "jobs",
        "nodes",
        "heterogeneity",
        "load",
        "method",
        "seed",
        "status",
    ]
    parts = ("", "_gap", "_gap_to_best_known", "_bound", "_best_known", "_proven")
    first += [metric + part for metric in metrics for part in parts]
    last = ["seconds", "cpu_seconds", "workers", "online", "only_longest_job", "reason", "key"]
    return runs.reindex(columns=[*first, *(c for c in runs if c not in first + last), *last])
