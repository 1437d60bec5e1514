"""A resumed run goes on with the settings and the controls that were in force, unless its user changes them."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from helpers import Bench, plant

from hogwild import train
from hogwild.config import loading
from hogwild.runtime.plan import plan_resume
from hogwild.runtime.planning.request import Request
from hogwild.runtime.resume import resumed_config
from hogwild.storage import checkpoint, reading
from hogwild.storage.run_folder import RunFolder

LIMIT = {"limits.rules": ["heat<=1"]}
TAUGHT = {"imitation.teacher": plant("constant"), "collector.total_frames": 8000}
SHAPED = {"shaping.termination_cost": 5, "shaping.novelty": 0.5, "shaping.waive_on_timeout": True}


def resumed(bench, changes=None):
    (folder := RunFolder(Path("run"))).path.mkdir(exist_ok=True)
    folder.config.write_text(loading.to_yaml(bench.config))
    bench.worker.post_states()
    checkpoint.save(bench.shared.snapshot(), folder.latest)
    request, state = Request(changes or {}), reading.load(folder.latest)
    return Bench(plan=plan_resume(request, resumed_config(request, folder, state), state))


@pytest.mark.parametrize("seed", range(4))
def test_a_run_that_stops_at_a_random_point_resumes_as_it_was(seed, monkeypatch):
    monkeypatch.setattr("hogwild.extensions.imitation.extension.UPDATES", 30)
    bench = Bench(plant("Throttle"), TAUGHT | LIMIT | SHAPED)
    evaluator = bench.evaluator()
    for _ in range(np.random.default_rng(seed).integers(2, 8)):
        train.step(bench.worker)
        evaluator.judge(bench.shared.snapshot(), last=False)
    again, longer = resumed(bench), resumed(bench, {"collector.total_frames": 10**6})
    assert again.config == dataclasses.replace(bench.config, run_dir=again.config.run_dir, facts=again.config.facts)
    assert again.config.facts.checksum == bench.config.facts.checksum
    assert again.controls() == longer.controls() == bench.controls()
    states = [[extension.state_dict() for extension in item.worker.extensions] for item in (again, bench)]
    assert states[0] == states[1]
    assert again.extension("limits").weights


def test_a_discount_that_the_user_gives_on_resuming_is_the_one_in_force():
    bench = Bench(plant("Throttle"), TAUGHT)
    assert resumed(bench).controls().gamma == 0.98  # a clone's
    assert resumed(bench, {"agent.gamma": 0.8}).controls().gamma == 0.8
    bench.shared.cells.frames[0] = 4000
    assert bench.controls().gamma == resumed(bench).controls().gamma == 0.98


def test_a_limit_that_is_added_on_resuming_gets_what_a_new_run_would_and_says_why():
    given = {"eval.cpu_share": 0.01}
    new, again = Bench(plant("Throttle"), given | LIMIT), resumed(Bench(plant("Throttle"), given), LIMIT)
    assert (again.config.eval, again.config.eval.cpu_share) == (new.config.eval, 0.01)
    assert "eval.episodes=10, since greedy episodes steer the limits" in again.plan.choices
    assert resumed(again).plan.choices == []


def test_the_network_does_not_depend_on_a_rate_setting():
    settings = LIMIT | {"training.adapt": False, "network.head": "gaussian"}
    plain, noisy = (Bench(plant("Throttle"), settings | more).config for more in ({}, {"agent.lr_noise": 0.3}))
    assert plain.network == noisy.network
