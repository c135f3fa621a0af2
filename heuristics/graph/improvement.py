"""Lower one objective by exchanges, in rounds that run side by side on the cores.

A small instance gets several chains, each annealed again and again. A large one gets one chain,
whose nodes are dealt anew into shards for each round. What a round does is fixed before it starts,
so the result does not depend on which thread runs what.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubalance.heuristics.graph.annealing import anneal
from gpubalance.heuristics.graph.costs import Costs
from gpubalance.heuristics.graph.edges import Edges
from gpubalance.heuristics.graph.pace import Pace
from gpubalance.heuristics.graph.sharding import deal, shard_count
from gpubalance.heuristics.graph.state import Layout, new_layout, new_trial
from gpubalance.heuristics.graph.weighing import Makespans, Weighing
from gpubalance.heuristics.placement.packing import Packed
from gpubalance.heuristics.placement.timeline import NEVER
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import MAKESPAN
from gpubalance.schedules.incumbent import Incumbent
from gpubalance.schedules.plan import Plan, copy_plan

SMALL_JOBS = 80
_FIRST_CYCLE_STEPS = 1000  # for each chain and pair of jobs
_CYCLE_GROWTH = 1.1
_ROUNDS_PER_CYCLE = 12
_STEPS_PER_SLOT = 500
_FEWEST_STEPS, _MOST_STEPS = 100_000, 1_000_000  # in one kernel call, which Ctrl-C waits for


@dataclass
class _Chain:
    plan: Plan
    pressure: np.ndarray  # [node] what it pays for not beating the best makespan


class _Task(NamedTuple):
    costs: Costs
    layout: Layout
    shard: np.ndarray
    best: Plan
    steps: int
    seed: int


class Improvement:
    def __init__(
        self,
        incumbent: Incumbent,
        packed: Packed,
        edges: Edges,
        bound: int,
        pool: Executor,
        seed: int,
    ) -> None:
        self.incumbent, self.arrays, self.packed, self.pool = (
            incumbent,
            incumbent.arrays,
            packed,
            pool,
        )
        self.bound, self.small = bound, self.arrays.jobs <= SMALL_JOBS
        self.weighing = Weighing(self.arrays, edges, incumbent.goal, self.small)
        self.random, self._scratch = np.random.RandomState(seed), threading.local()

    def lower(
        self, objective: str, start: Plan, budget: Budget, finished: Callable[[], bool]
    ) -> None:
        pace = Pace(budget)
        shards = 1 if self.small else shard_count(self.arrays, pace.lanes)
        chains = [
            _Chain(start, np.zeros(self.arrays.nodes)) for _ in range(max(1, pace.lanes // shards))
        ]
        tasks = len(chains) * shards
        cycle_steps = _FIRST_CYCLE_STEPS * self.arrays.jobs**2 * tasks if self.small else math.inf
        cycle_began, done_then = 0, 0.0
        while (done := pace.done) < 1 and not finished():
            cooled = max(
                (pace.steps - cycle_began) / cycle_steps, (done - done_then) / (1 - done_then)
            )
            if cooled >= 1:
                cycle_began, done_then, cooled = pace.steps, done, 0.0
                cycle_steps *= _CYCLE_GROWTH
            steps = self._round_steps(pace, cycle_steps, tasks)
            self._round(objective, chains, shards, steps, cooled, budget)
            pace.steps += steps * tasks

    def _round_steps(self, pace: Pace, cycle_steps: float, tasks: int) -> int:
        usual, left = (
            max(_STEPS_PER_SLOT * len(self.arrays.slot_job), _FEWEST_STEPS * tasks),
            pace.steps_left(),
        )
        planned = min(cycle_steps, pace.steps + left) / _ROUNDS_PER_CYCLE
        return int(min(min(usual, planned, left) / tasks + 100, _MOST_STEPS))

    def _round(
        self,
        objective: str,
        chains: list[_Chain],
        shards: int,
        steps: int,
        cooled: float,
        budget: Budget,
    ) -> None:
        makespans = self._makespans(objective)
        work = [self._tasks(objective, makespans, chain, shards, steps, cooled) for chain in chains]
        list(
            self.pool.map(partial(self._anneal, budget), [task for tasks in work for task in tasks])
        )
        for chain, (task, *_) in zip(chains, work, strict=True):
            self.incumbent.offer(task.best)
            chain.plan = task.layout.plan
            # One long job can hold the makespan behind a wall that no temperature in use crosses.
            stuck = (task.layout.nodes["end"] == makespans.best) & (objective == MAKESPAN)
            raised = np.minimum(2 * chain.pressure + 0.05 * self.weighing.job_size, makespans.best)
            chain.pressure = np.where(stuck, raised, 0.7 * chain.pressure)

    def _tasks(
        self,
        objective: str,
        makespans: Makespans,
        chain: _Chain,
        shards: int,
        steps: int,
        cooled: float,
    ) -> list[_Task]:
        layout, best, tasks = new_layout(self.arrays, chain.plan), copy_plan(chain.plan), []
        layout.nodes["pressure"] = chain.pressure
        costs = self.weighing.costs(objective, makespans, layout.load, cooled)
        for index, shard in enumerate(deal(self.arrays, shards, self.random)):
            layout.nodes["shard"][shard] = index
            tasks.append(
                _Task(
                    costs,
                    layout,
                    shard,
                    best,
                    steps,
                    int(self.random.randint(2**62, dtype=np.int64)),
                )
            )
        return tasks

    def _makespans(self, objective: str) -> Makespans:
        incumbent, ticks = self.incumbent, self.arrays.ticks
        caps = incumbent.caps(objective) if incumbent.plan else incumbent.goal.caps
        best = incumbent.values[MAKESPAN] if incumbent.plan else incumbent.past_cap_makespan
        cap = min(ticks(caps[MAKESPAN]), NEVER) if MAKESPAN in caps else None  # fits a word
        return Makespans(self.bound, ticks(best), cap)

    def _anneal(self, budget: Budget, task: _Task) -> None:
        if budget.spent:
            return
        if not hasattr(self._scratch, "trial"):
            self._scratch.trial = new_trial(self.arrays, self.packed)
        anneal(self.packed, task.costs, task.layout, self._scratch.trial, *task[2:])
