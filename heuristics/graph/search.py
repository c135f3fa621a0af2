"""`graph`: price the edges, construct, and then exchange for one objective after another."""

from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from gpubalance.heuristics.graph.construction import Construction
from gpubalance.heuristics.graph.edges import price_edges
from gpubalance.heuristics.graph.improvement import SMALL_JOBS, Improvement
from gpubalance.heuristics.graph.pace import Pace
from gpubalance.heuristics.placement.given_nodes import shift_left, start_in_order
from gpubalance.heuristics.placement.packing import Packed, pack
from gpubalance.instances.arrays import Arrays
from gpubalance.instances.files.errors import unknown
from gpubalance.models.bounds.energy import Energy
from gpubalance.models.bounds.linear import prove_by_energy, prove_by_prices
from gpubalance.schedules.bound import strongest
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import FLOW, MAKESPAN, Goal
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan

STAGES = ("prices", "reservations", "repeats", "exchanges", "balance")
_CONSTRUCTION_STEPS = 60  # what one job of a construction counts against an iteration budget
_MOST_CONSTRUCTIONS = 150  # for each lane; later ones add nothing


def search(
    arrays: Arrays, goal: Goal, budget: Budget, incumbent: Incumbent, without: str = ""
) -> None:
    """`without` switches off one of `STAGES`, to measure what it adds."""
    if without and without not in STAGES:
        raise unknown("stage", without, STAGES)
    packed, energy = pack(arrays), prove_by_energy(incumbent, budget.share(0.2))
    least = strongest(incumbent.bounds, MAKESPAN, {})
    if incumbent.infeasible or least is None:
        return
    edges, bound = (
        price_edges(arrays, None if without == "prices" else energy),
        arrays.ticks(least.value),
    )
    lines = [
        Construction(
            arrays, packed, edges, bound, [budget.seed, lane], reserve=without != "reservations"
        )
        for lane in range(Pace(budget).lanes)
    ]
    pool = ThreadPoolExecutor(budget.workers)
    try:
        opening = _construct(lines, incumbent, budget, pool, repeat=without != "repeats")
        if opening and without != "exchanges":
            improvement = Improvement(incumbent, packed, edges, bound, pool, budget.seed)
            _improve(
                improvement,
                opening,
                energy,
                budget,
                1 if without == "balance" else len(goal.objectives),
            )
    except KeyboardInterrupt:
        budget.stop.set()  # so that the threads end soon
        raise
    finally:
        pool.shutdown(cancel_futures=True)
    if incumbent.plan:
        incumbent.tidy(shift_left(packed, incumbent.plan))


def _construct(
    lines: list[Construction], incumbent: Incumbent, budget: Budget, pool: Executor, repeat: bool
) -> Plan | None:
    """Offers each construction, and returns the one to improve."""
    arrays, given = incumbent.arrays, incumbent.plan
    # First something to hand back. Where arrivals decide the makespan, this is also the answer.
    if quick := lines[0].build_quickly(budget.share(0.4), breadth=4):
        incumbent.offer(quick)
    share = 0.03 if arrays.jobs <= SMALL_JOBS else 0.15
    pace, best, rounds = Pace(budget.share(share)), None, 0
    while not (
        budget.spent or (incumbent.plan and incumbent.settled(incumbent.goal.objectives[0]))
    ):
        for built in filter(None, pool.map(lambda line: line.build(budget), lines)):
            incumbent.offer(built.plan)
            best = built if best is None or built.lateness < best.lateness else best
        pace.steps += _CONSTRUCTION_STEPS * arrays.jobs * len(lines)
        rounds += 1
        if pace.done >= 1 or rounds == _MOST_CONSTRUCTIONS or not repeat:
            break
    if best is None or (given and incumbent.plan is given):
        return incumbent.plan or incumbent.past_cap
    return best.plan


def _improve(
    improvement: Improvement, opening: Plan, energy: Energy, budget: Budget, stages: int
) -> None:
    incumbent, small = improvement.incumbent, improvement.small
    if incumbent.plan is None:
        improvement.lower(MAKESPAN, opening, budget.share(0.9), lambda: incumbent.plan is not None)
    objectives = incumbent.goal.objectives[:stages]
    for objective in objectives if incumbent.plan else ():
        share = 1.0 if objective == objectives[-1] else 0.5 if small else 0.85
        prove_by_prices(objective, incumbent, energy, budget.share(0.1))
        if objective == FLOW:
            _offer_short_jobs_first(incumbent, improvement.packed)
        assert incumbent.plan
        start = opening if objective == MAKESPAN == objectives[0] else incumbent.plan
        improvement.lower(
            objective, start, budget.share(share), partial(incumbent.settled, objective)
        )
        budget = replace(
            budget, iterations=budget.iterations and max(1, round(budget.iterations * (1 - share)))
        )


def _offer_short_jobs_first(incumbent: Incumbent, packed: Packed) -> None:
    """Constructions put large jobs first, which is the worst order for flow. This is Smith's rule."""
    arrays, plan = incumbent.arrays, incumbent.plan
    assert plan
    job, node_class = np.arange(arrays.jobs), arrays.node_class[plan.node[arrays.first_slot[:-1]]]
    area = (arrays.width * arrays.duration)[job, node_class] * arrays.gang
    any_devices = plan._replace(devices=np.zeros_like(plan.devices))
    incumbent.offer(
        start_in_order(packed, any_devices, np.argsort(area / arrays.flow_weight, kind="stable"))
    )
