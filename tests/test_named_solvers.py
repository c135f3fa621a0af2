"""`milp+solver=NAME`, with the real programs."""

import re
import subprocess
from random import Random

import pyomo.environ as pyo
import pytest

import gpubalance as gb
from gpubalance.models.milp import named
from gpubalance.schedules.budget import Budget
from tests.claims import Trial
from tests.helpers import instance_of, job, node, require_program, solve
from tests.wide import wide_instance

THIRDS = instance_of([node(gpu=2)], [job(gpu=0.6)] * 3)


@pytest.fixture(params=["glpk", "cbc"])
def solver(request):
    require_program({"glpk": "glpsol", "cbc": "cbc"}[request.param])
    return request.param


def test_it_proves_an_optimum_and_a_cap_too_low(solver):
    result = solve(THIRDS, f"milp+solver={solver}", cold=True)
    assert (result.status, result.makespan) == ("optimal", 20)
    capped = solve(THIRDS, f"milp+solver={solver}", cold=True, max_makespan=19)
    assert capped.status == "infeasible"


def test_it_makes_no_false_claim_at_wide_magnitudes(solver):
    trials = (Trial(wide_instance(random), random) for random in map(Random, range(40)))
    assert sum(trial.model(f"milp+solver={solver}", cold=True) for trial in trials) >= 5


def test_it_keeps_its_solution_at_the_time_limit(solver):
    # A market split: any choice is a solution, and no solver proves the best in hours.
    random, model = Random(0), pyo.ConcreteModel()
    model.chosen, model.left = (
        pyo.Var(range(60), domain=pyo.Binary),
        pyo.Var(range(7), bounds=(0, None)),
    )
    model.rows = pyo.ConstraintList()
    for left in model.left.values():
        sizes = [random.randint(0, 99) for _ in range(60)]
        model.rows.add(
            pyo.sum_product(sizes, model.chosen, index=range(60)) + left == sum(sizes) // 2
        )
    model.objective = pyo.Objective(expr=sum(model.left.values()))
    kept, bounds = [], []

    def keep(value):
        kept.append(sum(map(value, model.left.values())))

    named.run_named(model, solver, Budget.starting_now(2, workers=1), keep, bounds.append)
    assert len(kept) == 1
    assert kept[0] > 0 >= max(bounds, default=0)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("glpk", {"tmlim": 7, "seed": 6, "mipgap": 0}),
        ("cbc", {"sec": 7, "randomCbcSeed": 6, "threads": 3, "ratioGap": 0}),
        ("gurobi_direct", {"TimeLimit": 7, "Seed": 6, "Threads": 3, "MIPGap": 0}),
    ],
)
def test_it_is_given_its_limits_as_its_own_options(name, options):
    given = named._limits(name, Budget(seed=5, workers=3), seconds=7)["options"]
    assert options.items() <= given.items()


def test_a_solver_whose_gap_cannot_be_set_gets_a_margin_for_it():
    assert (
        named.trust_in("xpress").margin(1e4) > 1e-4 * 1e4 > 100 * named.trust_in("cbc").margin(1e4)
    )


def test_a_solver_that_pyomo_links_to_can_be_named():
    assert solve(THIRDS, "milp+solver=appsi_highs", cold=True, iterations=None).makespan == 20
    with pytest.raises(gb.InputError, match="no solver named"):
        solve(THIRDS, "milp+solver=nonesuch")


@pytest.mark.parametrize(("suffix", "flag"), [("mps", "--freemps"), ("lp", "--lp")])
def test_glpk_reads_an_export(tmp_path, suffix, flag):
    require_program("glpsol")
    gb.export(THIRDS, model := tmp_path / f"model.{suffix}")
    subprocess.run(["glpsol", flag, model, "-o", report := tmp_path / "report"], check=True)
    assert re.search(r"INTEGER OPTIMAL\nObjective: .* = 20 \(MINimum\)", report.read_text())
