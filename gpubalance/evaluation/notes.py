"""What a reader must know beside a comparison's table."""

from collections.abc import Iterator, Sequence

from gpubalance.instances.instance import Instance, eligibility_of
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN
from gpubalance.schedules.metrics import longest_job
from gpubalance.schedules.result import Result, bound_text, number
from gpubalance.schedules.store import Store

_NEARLY = 1.01


def arrivals_decide(instance: Instance, best_makespan: float) -> bool:
    """Whether the makespan is about that of one late arrival, however the rest is scheduled."""
    longest_run = eligibility_of(instance).fastest.max()
    return _NEARLY * longest_run < best_makespan <= _NEARLY * longest_job(instance)


def write_notes(
    instance: Instance, store: Store, results: Sequence[Result], shown: Sequence[str]
) -> list[str]:
    notes = [line for name in shown if name != IMBALANCE for line in _on_bound(store, name)]
    notes += _on_scopes(results)
    if not all(gap.proven for result in results for gap in result.gaps.values()):
        notes.append(
            '"a to b": the true gap is at least a (to the best known) and at most b (to the bound).'
        )
    notes += _on_weak_instance(instance, store.best_known(MAKESPAN, {}))
    if any(result.online for result in results):
        notes.append("* online: it does not see the future, while the bounds do.")
    for result in results:
        if result.reason:
            notes.append(f"{result.method}: {result.status}: {result.reason}")
        elif result.interrupted:
            notes.append(f"{result.method} was interrupted; this is its best so far.")
    return notes


def _on_bound(store: Store, name: str) -> Iterator[str]:
    if bound := store.bound(name, {}):
        best = store.best_known(name, {})
        if store.is_open(name, {}):
            known = f"; the best known is {number(best)}" * bool(store.checked)
            yield f"{name}: at least {bound_text(bound.value)}, by {bound.argument}{known}."
        else:
            yield f"{name}: the optimum is {number(best)}, proven by {bound.argument}."


def _on_scopes(results: Sequence[Result]) -> Iterator[str]:
    if any(result.gaps for result in results):
        yield "imbalance gaps are absolute, against the least imbalance at the method's own makespan."
    for result in results:
        for name, gap in result.gaps.items():
            usual = {MAKESPAN: result.makespan} if name == IMBALANCE else {}
            if gap.caps != usual and not (name == IMBALANCE and gap.proven and len(gap.caps) < 2):
                caps = " and ".join(f"{key} ≤ {number(cap)}" for key, cap in gap.caps.items())
                scope = f"schedules with {caps}" if caps else "all schedules"
                yield f"{result.method}: its {name} bound, {bound_text(gap.bound)}, is over {scope}."


def _on_weak_instance(instance: Instance, best: float) -> Iterator[str]:
    if arrivals_decide(instance, best):
        yield "Arrivals decide the makespan, so methods tie on it: compare flow and waiting."
    elif best == longest_job(instance):
        yield "The makespan is only that of the longest job, so this instance tests little."
