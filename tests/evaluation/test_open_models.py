import highspy
import pyomo.environ as pyo
import pytest

import gpubalance as gb
from tests.helpers import instance_of, job, node

INSTANCE = instance_of([node(gpu=1)] * 2, [job(10, gpu=1), job(10, gpu=1), job(20, gpu=1)])


@pytest.mark.parametrize("kind", [gb.CpsatModel, gb.PyomoModel])
def test_new_constraints_hold_in_a_checked_result(kind):
    # Against both symmetry rules, off the instance's grid of 10, and past a heuristic's horizon.
    opened = kind(INSTANCE)
    rules = [opened.start("j0") >= opened.end("j1") + 13, opened.assign("j2", "n1") == 1]
    if kind is gb.PyomoModel:
        opened.model.mine = pyo.ConstraintList()
    for rule in rules:
        (opened.model.mine if kind is gb.PyomoModel else opened.model).add(rule)
    result = opened.solve(time_limit=600)
    assert (result.status, result.makespan, result.bound) == ("optimal", 33, 33)
    assert (result.schedule.placements[0].start, result.schedule.placements[2].node) == (23, "n1")
    assert gb.compare(INSTANCE, [result], time_limit=600).bounds["makespan"].value == 20


@pytest.mark.parametrize("suffix", ["mps", "lp"])
@pytest.mark.parametrize(("objective", "optimum"), [("makespan", 0.75), ("flow", 0.5)])
def test_an_exported_model_solves_in_the_users_units(tmp_path, caplog, suffix, objective, optimum):
    jobs = [gb.Job("a b", {"gpu": 1}, 0.5), gb.Job("a_b", {"gpu": 1}, 0.25)]
    instance = gb.Instance(["gpu"], [gb.Node("n\nENDATA", {"gpu": 1})], jobs)
    gb.export(instance, path := tmp_path / f"model.{suffix}", objective=objective)
    assert caplog.messages == []
    highs = highspy.Highs()
    highs.readModel(str(path))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(optimum)
