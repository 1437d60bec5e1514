from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import Bench, evaluate, problem, records, saved, slow, summary

from hogwild import Agent, UsageError
from hogwild.envs.sources import EnvSource
from hogwild.nets.distributions import Distribution

DOORS = problem("Doors")


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_no_illegal_action_is_sent_by_warm_up_training_or_a_held_frame(where, pair):
    settings = {"env.kwargs": {"mask": where, "pair": pair}, "env.frame_skip": 3, "env.frame_stack": 2}
    bench = Bench(DOORS, settings | {"agent.use_layer_norm": pair})  # which takes the plain engine
    bench.warm_up()
    assert "policy_loss" in bench.learn(bench.collect())
    assert bench.config.facts.mask_source == where
    assert not Path("illegal").exists()


def test_entropy_counts_only_legal_actions():
    bench = Bench(DOORS, {"agent.head_scale": 1e-6})
    rollout, policy = bench.collect()["default"], bench.algorithms["default"].policy
    distribution = Distribution(policy.actor, torch.from_numpy(rollout.outputs))
    np.testing.assert_allclose(distribution.entropy(), np.log(policy.masks(rollout.inputs).sum(-1)), atol=1e-5)


@pytest.mark.parametrize("algo", ["a3c", slow("a2c"), slow("ppo"), "dqn"])
def test_a_masked_task_is_learnt_with_its_own_numbers(cli, algo):
    own = ["--timesteps", 2000] if algo == "dqn" else ["--timesteps", 12_000, "agent.recurrent=true"]
    assert cli("--env", DOORS, "--algo", algo, "--run-dir", "run", *own)[0] == 0
    assert summary()["best_reward"] > 5
    assert {"train/info/is_success", "eval/info/level", "train/episode_length"} <= set().union(*records())
    assert not Path("illegal").exists()


@pytest.mark.parametrize(("fault", "cause"), [("empty", "no legal action"), ("short", "has 3 values")])
def test_a_bad_mask_is_refused(refused, fault, cause):
    assert cause in refused("--env", DOORS, "--env-kwargs", f"fault={fault}")


def test_masks_can_be_turned_off():
    assert Bench("Taxi-v4").config.facts.mask_source == "info"
    assert Bench("Taxi-v4", {"env.action_mask": "off"}).config.facts.mask_source is None


@pytest.mark.slow
def test_act_predict_and_onnx_agree_on_legal_actions(cli):
    path = saved(DOORS, {"env.frame_skip": 3})
    assert cli("export", path, "--onnx", "policy.onnx")[0] == 0
    agent, env, session = Agent.load(path), EnvSource(DOORS).make(), onnxruntime.InferenceSession("policy.onnx")
    for seed in range(5):
        (observation, info), over, state = env.reset(seed=seed), False, None
        memory = {item.name: np.zeros((1, item.shape[1]), np.float32) for item in session.get_inputs()[2:]}
        agent.reset()
        while not over:
            mask = info["action_mask"]
            inputs = {"observation": observation[None], "action_mask": mask[None]} | memory
            exported, *after, _status = session.run(None, inputs)
            memory = dict(zip(memory, after, strict=True))
            batch, state = agent.predict(np.stack([observation] * 2), state, action_masks=[mask] * 2)
            action = agent.act(observation, action_mask=mask)
            assert [action] * 3 == [*batch, *exported]
            observation, _, over, _, info = env.step(action)
    sampled = {int(agent.predict(observation, deterministic=False, action_masks=[0, 1, 1, 0])[0]) for _ in range(200)}
    assert sampled == {2, 3}
    with pytest.raises(UsageError, match="no legal action"):
        agent.act(observation, action_mask=[0, 0, 0, 0])
    with pytest.warns(UserWarning, match="trained with action masks"):
        agent.act(observation)


def test_a_baseline_plays_the_same_seeds(cli):
    untrained = saved(DOORS, {"env.kwargs": {"mask": "observation"}, "agent.lr": 1e-9})
    words = untrained, "--env", DOORS, "--num-episodes", 30, "--baseline"
    report = evaluate(cli, *words, problem("highest_open"))
    baseline = report["baseline"]
    assert baseline["mean_reward"] == 6
    assert baseline["interval"][0] <= baseline["difference"] == pytest.approx(report["mean_reward"] - 6)
    assert report["info"] == {"level": 0, "is_success": 1}
    assert 2 < evaluate(cli, *words, "random")["baseline"]["mean_reward"] < 5
