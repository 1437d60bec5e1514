"""A resumed run goes on with the settings and the controls that were in force, unless its user changes them."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import Bench, plant

from hogwild.config import loading
from hogwild.envs.limit_scores import LimitScore
from hogwild.envs.limits import limits_of
from hogwild.runtime.plan import plan_resume
from hogwild.runtime.planning.request import Request
from hogwild.runtime.resume import resumed_config
from hogwild.storage import checkpoint
from hogwild.storage.run_folder import RunFolder
from hogwild.storage.score import Evaluation
from hogwild.trials.from_evaluation import EVALUATION_TRIALS
from hogwild.trials.from_training import TRAINING_TRIALS

LIMIT = {"limits.rules": ["heat<=1"]}
TAUGHT = {"imitation.teacher": plant("constant"), "collector.total_frames": 8000}
ALL_TRIALS = {
    "training.on_trial": ["agent.gamma", "shaping.termination_cost", "shaping.novelty"],
    "shaping.termination_cost": 5,
    "collector.episode_growth": 0.01,
    "shaping.novelty": 0.5,
    "shaping.waive_on_timeout": True,
}


def resumed(bench, changes=None):
    (folder := RunFolder(Path("run"))).path.mkdir(exist_ok=True)
    folder.config.write_text(loading.to_yaml(bench.config))
    bench.worker.post_trials()
    checkpoint.save(bench.shared.snapshot(), folder.latest)
    request, state = Request(changes or {}), checkpoint.load(folder.latest)
    return Bench(plan=plan_resume(request, resumed_config(request, folder, state), state))


@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_stops_at_a_random_point_resumes_as_it_was(seed, monkeypatch):
    monkeypatch.setattr("hogwild.worker.imitating.UPDATES", 30)
    random, bench = np.random.default_rng(seed), Bench(plant("Throttle"), TAUGHT | LIMIT | ALL_TRIALS)
    assert len(bench.shared.trials) == len(TRAINING_TRIALS + EVALUATION_TRIALS)
    bench.worker.trials[0].length = 900 * (seed % 2)
    for _ in range(random.integers(2, 25)):
        bench.learn(bench.collect())
        heat = {
            LIMIT["limits.rules"][0]: LimitScore.of(
                limits_of(bench.config)[0], random.uniform(0, 2 * random.random(), 20)
            )
        }
        policy = Evaluation(7, 0.1, 20, lead=[random.normal(), 0.1, 20], limits=heat)
        bench.look(policy, Evaluation(7, 0.1, 20), Evaluation(random.uniform(4, 8), 0.1, 20))
    again, longer = resumed(bench), resumed(bench, {"collector.total_frames": 10**6})
    assert again.config == dataclasses.replace(bench.config, run_dir=again.config.run_dir)
    assert again.shared.trials == again.worker.trials + again.shared.evaluation_trials.trials == bench.shared.trials
    assert again.shared.controls() == longer.shared.controls() == bench.shared.controls()


def test_a_discount_that_the_user_gives_on_resuming_is_the_one_in_force():
    bench = Bench(plant("Throttle"), TAUGHT)
    bench.worker.trials[0].length = 1000
    assert resumed(bench).shared.controls().gamma == 0.98  # a clone's
    bench.shared.evaluation_trials.states = {"imitation": {"standing": -1}}
    assert resumed(bench).shared.controls().gamma == 0.998
    assert resumed(bench, {"agent.gamma": 0.8}).shared.controls().gamma == 0.8


def test_a_limit_that_is_added_on_resuming_gets_what_a_new_run_would_and_says_why():
    given = {"eval.cpu_share": 0.01}
    new, again = Bench(plant("Throttle"), given | LIMIT), resumed(Bench(plant("Throttle"), given), LIMIT)
    assert (again.config.eval, again.config.eval.cpu_share) == (new.config.eval, 0.01)
    assert "eval.episodes=10, since greedy episodes steer the limits" in again.plan.choices
    assert resumed(again).plan.choices == []


def test_the_network_does_not_depend_on_a_rate_setting():
    settings = LIMIT | {"training.adapt": False}
    plain, noisy = (Bench(plant("Throttle"), settings | more).config for more in ({}, {"agent.lr_noise": 0.3}))
    assert plain.network == noisy.network
