"""Compile kernels, or load them from the cache, before any clock starts."""

import sys
from functools import cache

from gpubalance.evaluation.methods import BUILT_IN, BuiltIn
from gpubalance.instances.arrays import arrays_of
from gpubalance.instances.generators import generate
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import IMBALANCE, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent


def warm_up(method: BuiltIn) -> None:
    _run_once(next(known.name for known in BUILT_IN.values() if known.target == method.target))


@cache
def _run_once(name: str) -> None:
    from numba.core import event

    class Announcer(event.Listener):
        def on_start(self, _: object) -> None:
            _announce()

        def on_end(self, _: object) -> None:
            pass

    arrays, goal = arrays_of(generate("gang", jobs=16, nodes=4)), Goal((MAKESPAN, IMBALANCE))
    with event.install_listener("numba:compile", Announcer()):
        BUILT_IN[name].load()(arrays, goal, Budget(iterations=4), Incumbent(arrays, goal))


@cache
def _announce() -> None:
    from gpubalance.heuristics.placement.cache import has_cache

    if has_cache():
        remark = "This happens once, and takes up to a minute."
    else:
        remark = (
            "This takes up to a minute. To keep them, set NUMBA_CACHE_DIR to a writable folder."
        )
    print("Compiling kernels.", remark, file=sys.stderr)
