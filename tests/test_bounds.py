from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpubalance as gb
from gpubalance.evaluation.references import References
from gpubalance.instances.arrays import arrays_of
from gpubalance.models.bounds import configurations, subset
from gpubalance.models.bounds.assignment import prove_by_assignment
from gpubalance.models.bounds.balance import balance_bound
from gpubalance.models.bounds.busy_time import busy_time_bound, fastest_runs_bound
from gpubalance.models.bounds.deadlines import deadline_bound
from gpubalance.models.bounds.energy import lift_energy, solve_energy
from gpubalance.models.bounds.longest_job import longest_job_bound
from gpubalance.models.cpsat import search as cpsat
from gpubalance.models.lifting import Share, dual_feasible, lifted_shares
from gpubalance.models.milp import search as milp
from gpubalance.schedules.bound import Bound, require_consistent
from gpubalance.schedules.budget import Budget
from gpubalance.schedules.goal import Goal
from gpubalance.schedules.incumbent import Incumbent
from tests import brute_force
from tests.helpers import instance_of, job, node, solve
from tests.strategies import instances

BUDGET = Budget(iterations=10_000)


def assert_valid(bounds, values):
    for each in values:
        require_consistent(bounds, each)


@given(instances())
def test_no_linear_bound_passes_the_optimum_in_its_scope(instance):
    arrays, values = arrays_of(instance), brute_force.all_values(instance)
    plain = solve_energy(arrays, BUDGET)
    lifted = lift_energy(arrays, plain, BUDGET)
    caps = sorted({each["makespan"] for each in values})[:3]
    bounds = [longest_job_bound(arrays), plain.bound(arrays), lifted.bound(arrays)]
    bounds += [
        deadline_bound(arrays, 0, BUDGET),
        fastest_runs_bound(arrays),
        busy_time_bound(arrays, lifted),
    ]
    bounds += [balance_bound(arrays, BUDGET, cap, lifted) for cap in (None, *caps)]
    assert_valid(bounds, values)
    assert lifted.ticks >= plain.ticks - 1e-6


@given(instances(), st.sampled_from(["makespan", "imbalance"]), st.integers(0, 3))
def test_the_assignment_relaxation_is_valid(instance, objective, position):
    values = brute_force.all_values(instance)
    caps = [None, *sorted({each["makespan"] for each in values})]
    incumbent = Incumbent(arrays_of(instance), Goal((objective,), caps[position % len(caps)]))
    prove_by_assignment(objective, incumbent, BUDGET)
    assert incumbent.bounds
    assert_valid(incumbent.bounds, values)


@given(instances(most_nodes=2))
def test_the_configuration_lp_is_valid(instance):
    if configurations.suits(arrays := arrays_of(instance)):
        bound = configurations.configuration_bound(arrays, 0, BUDGET)
        assert_valid([bound], brute_force.all_values(instance))
        assert bound.value > 0


def test_the_configuration_lp_sees_an_odd_cycle_of_conflicts():
    # Neighbours in a ring of five share a resource, so at most two of the five run at once.
    ring = [job(2, **{f"r{i}": 1, f"r{(i + 1) % 5}": 1}) for i in range(5)]
    arrays = arrays_of(instance_of([node(**{f"r{i}": 1 for i in range(5)})], ring))
    assert configurations.configuration_bound(arrays, 0, BUDGET).value == 6


@given(instances(), st.sampled_from([cpsat.minimise, milp.minimise]))
def test_exact_subsets_are_valid(instance, minimise):
    arrays = arrays_of(instance)
    incumbent = Incumbent(arrays, Goal(("makespan",)))
    subset.prove_by_subsets(incumbent, solve_energy(arrays, BUDGET), BUDGET, minimise, (2, 3))
    assert bool(incumbent.bounds) == (arrays.jobs > 2)
    assert_valid(incumbent.bounds, brute_force.all_values(instance))


@given(
    st.integers(1, 60).flatmap(
        lambda c: st.tuples(st.just(c), st.lists(st.integers(0, c), min_size=2, max_size=8))
    )
)
def test_sizes_that_fit_still_fit_when_lifted(case):
    capacity, sizes = case[0], np.array(case[1])
    choices = np.array(list(np.ndindex(*[2] * len(sizes))))
    fitting = choices[choices @ sizes <= capacity]
    for weight, limit in dual_feasible(Share(sizes, capacity)):
        assert (fitting @ weight <= limit).all()


@given(instances())
def test_jobs_that_run_together_weigh_at_most_one_in_every_share(instance):
    arrays = arrays_of(instance)
    together = {
        (
            at.node.name,
            tuple(
                sorted(
                    r.job.name for r in runs if r.node is at.node and r.start <= at.start < r.end
                )
            ),
        )
        for runs in brute_force.schedules(instance)
        for at in runs
    }
    for position, index in enumerate(arrays.node_index):
        sets = [[int(name[1:]) for name in names] for on, names in together if on == f"n{index}"]
        for weight, capacity in lifted_shares(arrays, arrays.node_class[position]):
            assert all(weight[jobs].sum() <= capacity for jobs in sets)


def test_the_lp_matches_a_direct_solve():
    from scipy.optimize import linprog

    arrays = arrays_of(gb.generate("mixed", jobs=300, nodes=9, seed=4))
    job_of, class_of = np.nonzero(arrays.eligible)
    work = arrays.demand[job_of].T * arrays.duration[job_of, class_of]
    rows = [
        [*(work[r] * (class_of == c) / (arrays.capacity[c, r] * arrays.class_size[c])), -1]
        for c, r in np.ndindex(arrays.capacity.shape)
    ]
    once = np.c_[np.equal.outer(np.arange(arrays.jobs), job_of), np.zeros(arrays.jobs)]
    direct = linprog([0] * len(job_of) + [1], rows, np.zeros(len(rows)), once, np.ones(arrays.jobs))
    assert solve_energy(arrays, BUDGET).ticks == pytest.approx(direct.fun, rel=1e-5)


@pytest.mark.parametrize(
    ("jobs", "value", "argument"),
    [
        ([job(7, release=2, gpu=1), job(1, gpu=1)], 9, "longest job"),
        ([job(10, gpu=5)] * 4, 20, "energy LP"),
        ([job(1, gpu=1)] + [job(10, release=50, gpu=5)] * 4, 70, "energy with release times"),
        ([job(10, gpu=6)] * 3 + [job(1, gpu=1)], 30, "lifted LP"),
    ],
)
def test_the_bound_says_which_argument_won(jobs, value, argument):
    best = gb.bound(instance_of([node(gpu=10)], jobs), time_limit=600)
    assert (best.value, best.argument) == (value, argument)


def test_a_bound_under_a_cap_keeps_its_scope():
    # Even loads need the slow node; the cap forbids it.
    instance = instance_of(
        [node("A", gpu=1), node("B", gpu=1)],
        [job({"A": 1, "B": 3}, gpu=1)] * 2 + [job({"A": 0.5}, gpu=1)],
    )
    free, capped = (
        gb.bound(instance, "imbalance", max_makespan=cap, time_limit=600) for cap in (None, 2.5)
    )
    assert (free.caps, capped.caps) == ({}, {"makespan": 2.5})
    assert (free.value, capped.value) == pytest.approx((1.2, 2), abs=1e-6)
    known = References(instance, [free, capped])
    assert known.gap("imbalance", {"makespan": 3, "imbalance": 1.2, "flow": 1}).to_bound < 1e-6


def test_a_bound_above_a_checked_schedule_is_a_loud_error():
    instance = instance_of([node(gpu=1)], [job(gpu=1)])
    with pytest.raises(gb.ContradictionError, match="wishful"):
        References(instance, [Bound("makespan", 11, "wishful")]).learn(solve(instance, "lpt"))


@given(instances())
def test_the_front_is_that_of_brute_force(instance):
    points = sorted(
        {
            (each["makespan"], round(each["imbalance"], 9))
            for each in brute_force.all_values(instance)
        }
    )
    beaten = {later for earlier, later in combinations(points, 2) if earlier[1] <= later[1] + 1e-6}
    front = gb.pareto(instance, time_limit=600)
    assert front.complete
    found = [(result.makespan, result.imbalance) for result in front]
    assert np.allclose(found, [point for point in points if point not in beaten], atol=1e-6, rtol=0)
