"""The horizon of a run that starts from a teacher."""

from types import SimpleNamespace

import pytest
from helpers import ROOT, Bench, plant

from hogwild.evaluation.steering import Steering
from hogwild.learning.imitation.schedule import Standing
from hogwild.runtime.plan import Request, plan_new
from hogwild.storage.checkpoint import Evaluation

FIELD, MOTOR = ROOT / "benchmarks/field.py", ROOT / "benchmarks/motor.py"
TAUGHT = {"imitation.teacher": plant("constant")}


def field(task, rule="Rule"):
    return {"env.id": f"{FIELD}:one", "env.kwargs": {"task": task}, "imitation.teacher": f"{FIELD}:{rule} task={task}"}


@pytest.mark.parametrize(
    ("settings", "gamma"),
    [
        pytest.param({"env.id": f"{MOTOR}:Motor", "imitation.teacher": f"{MOTOR}:MotorPid"}, 0.9, id="settles"),
        pytest.param(field("springs"), None, id="the teacher is the optimum"),
        pytest.param(field("seats"), None, id="a sale is missed much later"),
        pytest.param(field("hedge"), None, id="the reward comes last"),
        pytest.param(field("oven", "RandomRule"), None, id="nothing repeats"),
        pytest.param({"env.id": plant("Throttle"), "agent.gamma": 0.97} | TAUGHT, None, id="the user chose"),
    ],
)
def test_the_horizon_is_short_only_where_that_points_the_same_way(monkeypatch, settings, gamma):
    monkeypatch.setattr("hogwild.envs.checks.foresight.MOST_SECONDS", 60)
    assert plan_new(Request(settings)).config.imitation.gamma == gamma


def test_a_policy_that_is_far_ahead_gets_the_whole_horizon_back():
    bench, gammas = Bench(plant("Throttle"), TAUGHT), []
    scores = {"baseline_score": Evaluation(7, 0.1, 20), "random_play": Evaluation(5, 0.1, 20)}
    steering = Steering(SimpleNamespace(shared=bench.shared, job=bench.job, **scores))
    for lead in (-1, 1, 2, 0):
        steering.leads = Evaluation(lead, 0.1, 20)
        steering.judge_teacher()
        bench.learn(bench.collect())
        gammas.append((bench.learners["default"].gamma, bench.worker.collector.normalizers["default"].gamma))
    assert gammas == [(0.9, 0.9), (0.9, 0.9), (0.98, 0.98), (0.98, 0.98)]
    assert bench.shared.cells.teacher_standing == Standing.FAR_AHEAD
