"""The horizon of a run that starts from a teacher."""

import pytest
from helpers import ROOT, Bench, plant

from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.storage.score import Evaluation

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
    for lead in (-1, 1, 2, 0):
        bench.look(Evaluation(7 + lead, 0.1, 20, lead=[lead, 0.1, 20]), Evaluation(7, 0.1, 20), Evaluation(5, 0.1, 20))
        bench.learn(bench.collect())
        normalizer = bench.worker.collector.rewards["default"].normalizer
        gammas.append((bench.learners["default"].controls.discount, normalizer.gamma))
    assert gammas == [(0.9, 0.9), (0.9, 0.9), (0.98, 0.98), (0.98, 0.98)]
