"""Many workers, and the learners that GPUs get. `--gpu-ids -1 -1` runs those on the CPU."""

from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import ROOT, LiveRun, awkward, custom, plant, records, same, summary, wait_for

from hogwild import Trainer, block
from hogwild.algorithms.algorithm import Rollout
from hogwild.algorithms.collector import Experience
from hogwild.config import loading
from hogwild.runtime import spawning
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.shared.gpu_learners import QueueStore
from hogwild.shared.layout import run_layout
from hogwild.shared.restoring import restore
from hogwild.shared.state import SharedState
from hogwild.storage import reading

LEARNERS = "--gpu-ids", -1, -1


def planned(env="CartPole-v1", workers=2, **settings):
    return plan_new(Request({"env.id": env, "collector.workers": workers} | loading.flatten(settings)))


def scaled(config):
    return config.num_envs, config.agent.lr, config.agent.vtrace


@pytest.mark.parametrize(
    ("workers", "frames", "expected"),
    [
        (2, 3000, (16, 3e-3, False)),
        (16, 300_000, (3, 1.62e-3, True)),
        (64, 300_000, (2, 9.9e-4, True)),
        (64, 30_000_000, (16, 1.5e-3, True)),
    ],
)
def test_copies_follow_the_budget_and_the_rate_follows_both(workers, frames, expected):
    assert scaled(planned(workers=workers, collector={"total_frames": frames}).config) == expected


def test_the_papers_algorithm_is_the_same_on_any_number_of_workers():
    layer = loading.override(*loading.named_layers("a3c_paper", None), {"env.id": "CartPole-v1"})
    few, many = (plan_new(Request(layer | {"collector.workers": count})).config for count in (2, 16))
    assert (few.agent, few.optimizer, few.num_envs) == (many.agent, many.optimizer, many.num_envs)


def test_a_resumed_run_is_fitted_to_its_new_workers(cli):
    seen = []
    for workers, steps in ((6, 1000), (6, 2000), (2, 3000)):
        assert cli("--env", "CartPole-v1", "--resume", "run", "--workers", workers, "--timesteps", steps)[0] == 0
        seen.append(scaled(reading.load(Path("run/latest.dat")).config))
    assert seen == [(5, 1.91e-3, True), (5, 1.91e-3, True), (16, 3e-3, False)]


def test_a_program_forks_its_children_from_one_interpreter():
    private = {}

    def look(event):
        private.update({child.pid: child.memory_full_info().uss for child in psutil.Process().children()})

    Trainer("CartPole-v1", workers=3, timesteps=8000, callbacks=look).run()
    assert len(private) >= 4
    assert np.median([*private.values()]) < 100e6
    assert not (psutil.Process().children() or spawning._spares)


def test_a_learner_takes_each_rollout_once_and_never_waits_for_all_its_workers():
    plan = planned(workers=8, training={"gpu_ids": [-1, -1]}, collector={"num_envs": 3})
    config, specs = plan.config, plan.start.specs
    shared = SharedState(block.allocate(run_layout(specs, config)), specs, config)
    restore(shared, plan.start)
    shared.cells.warm = True
    learner, other, worker = (QueueStore(shared, rank, "cpu") for rank in (0, 1, 2))
    for first in (1, 3):
        for value in (first, first + 1):
            assert (worker.may_start(), learner.may_start()) == (True, False)
            rollout = Rollout(*(np.full_like(array[:, :3], value) for array in shared.policies["default"].rollout))
            assert worker.exchange(Experience(rollouts={"default": rollout})) == {}
        assert (worker.may_start(), learner.may_start(), other.may_start()) == (False, True, False)
        assert learner.exchange(Experience())["default"].rewards[0].tolist() == [first] * 3 + [first + 1] * 3


def test_a_small_network_is_told_that_a_gpu_cannot_pay():
    settings = {"training": {"gpu_ids": [-1, -1]}}
    assert "cannot pay" in "".join(planned(**settings).warnings)
    assert planned(**settings, network={"hidden_sizes": [1024, 1024]}).warnings == []
    assert "stay idle" in planned(**settings, algo="ppo", network={"hidden_sizes": [1024, 1024]}).warnings[0]


def test_learners_solve_a_task_and_resume(cli):
    words = "--env", "CartPole-v1", "--resume", "run", "--workers", 4
    assert cli(*words, *LEARNERS, "--timesteps", 4000)[0] == 0
    first = reading.load(Path("run/latest.dat"))
    assert cli(*words, "--timesteps", 2_000_000, "--stop-when-solved", "--solved-reward", 200)[0] == 0
    second = reading.load(Path("run/latest.dat"))
    assert (summary()["status"], second.config.learners, summary()["restarts"]) == ("solved", 2, 0)
    assert not same(first.policies["default"].weights, second.policies["default"].weights)


def test_only_a_learners_critic_learns_while_the_workers_search(cli):
    words = "--env", "MountainCarContinuous-v0", "--timesteps", 12_000, "agent.lr_decay_frames=1M", "--workers", 2
    assert cli(*words, *LEARNERS, "output.record_seconds=0.05", "--run-dir", "run")[0] == 0
    first = next(record for record in records() if "train/policy_loss" in record)
    assert abs(first["train/policy_loss"]) < 1e-6 < first["train/value_loss"]


def test_a_run_with_learners_survives_the_death_of_each_process():
    with LiveRun("--env", awkward("Match"), "--workers", 2, *LEARNERS) as run:
        run.wait_for_progress()
        for title in ("Learner: 0", "Learner: 1", "Train Agent: 2", "Train Agent: 3", "Test Agent"):
            victim = run.child(title)
            victim.kill()
            wait_for(lambda: run.child(title) not in (None, victim))  # noqa: B023
            run.wait_for_progress()
        run.process.terminate()
        assert run.finish() == 143
    assert summary()["restarts"] == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "least"),
    [
        (("--env", custom("Everything"), "--timesteps", 150_000), 7),
        (("--env", plant("Secret"), "--teacher", plant("Knows"), "--timesteps", 6000), 0.9),
        (("--env", "CartPole-v1", "--algo", "ppo", "--timesteps", 60_000), 200),
        (("--env", f"{ROOT}/benchmarks/suite.py:make", "--env-kwargs", "task=breakout", "--timesteps", 1_000_000), 6),
    ],
    ids=["mixed", "teacher", "ppo", "breakout"],
)
def test_learners_learn(cli, words, least):
    assert cli(*words, *LEARNERS, "--workers", 4, "--run-dir", "run")[0] == 0
    assert summary()["final"]["mean_reward"] > least
