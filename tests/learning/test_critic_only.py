"""Entries of an observation that only the critic reads."""

import runpy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import ROOT, evaluate

from hogwild import Agent, UsageError
from hogwild.config import loading
from hogwild.envs.masks import masked_space, with_mask
from hogwild.envs.spaces import ActionCodec, PolicySpec
from hogwild.kernel.choosing import create_engine
from hogwild.kernel.engine import KernelEngine
from hogwild.model import new_policy
from hogwild.player_util import GreedyPolicy
from hogwild.storage.checkpoint import Checkpoint, PolicyState

PENDULUM = f"{ROOT}/examples/noisy_sensors.py:pendulum"
SEEN = {"a": spaces.Box(-1, 1, (3, 2)), "mode": spaces.Discrete(3), "z": spaces.Box(-1, 1, (2,))}
HIDDEN = {"fault": spaces.Discrete(2), "state": spaces.Box(-1, 1, (4,))}
CAMERA = {"camera": spaces.Box(0, 255, (8, 8), np.uint8)}
CASES = [
    (SEEN, {}),
    (SEEN, {"env.frame_stack": 3, "network.last_action": True, "network.row_size": 8}),
    (SEEN, {"facts.mask_source": "info", "network.recurrent": False}),
    (SEEN | CAMERA, {"network.model": "CONV", "env.frame_stack": 2}),
    (CAMERA, {"network.model": "CONV", "env.normalize_images": True}),
]


def model_of(seen, settings):
    config = loading.build({"env.id": "Task", "env.critic_only": ["state,fault"]} | settings)
    space, actions = spaces.Dict(dict(sorted((seen | HIDDEN).items())), seed=0), spaces.Discrete(3)
    spec = PolicySpec(
        ["agent_0"], masked_space(space, ActionCodec(actions)) if config.facts.mask_source else space, actions
    )
    policy = new_policy(spec, config, 0)
    for parameter in policy.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))

    def encode(observation):
        return policy.observations.encode(
            [with_mask(observation, np.ones(3)) if config.facts.mask_source else observation]
        )

    first = policy.first_statistics(config)
    moments = first["observations"].of(np.concatenate([encode(space.sample()) for _ in range(50)]))
    saved = PolicyState(spec, policy.state_dict(), moments, first["returns"])
    return Checkpoint(config, {"default": saved}), space, encode


@pytest.mark.parametrize(("seen", "settings"), CASES)
def test_the_entries_move_the_value_and_never_the_action(seen, settings):
    model, space, encode = model_of(seen, settings)
    greedy = GreedyPolicy(model.policies["default"], model.config)
    observation = space.sample()
    frames = (greedy.normalizer(encode(observation | {"state": np.full(4, x), "fault": x})) for x in (0, 1))
    inputs = np.concatenate(
        [np.hstack([np.zeros((1, greedy.policy.recalled), "f"), *[frame] * greedy.policy.stack]) for frame in frames]
    )
    state = np.zeros((2, 2, greedy.policy.state_size), np.float32)
    outputs, memory = greedy.engine.act(inputs, state, np.zeros(2, bool))
    np.testing.assert_allclose(*outputs, atol=1e-6)
    np.testing.assert_allclose(memory[:, 0], memory[:, 1], atol=1e-6)
    assert abs(np.diff(greedy.engine.values(inputs, state))) > 1e-4


@pytest.mark.parametrize(("seen", "settings"), CASES)
def test_a_deployed_policy_acts_alike_without_them(seen, settings):
    model, space, encode = model_of(seen, settings)
    whole = GreedyPolicy(model.policies["default"], model.config)
    memory, agent = whole.blank_memory(1), Agent(model)
    exported = runpy.run_path(str(agent.export("policy.py")))["Agent"]()
    mask = [np.ones(3)] * bool(model.config.facts.mask_source)
    for _ in range(20):
        observation = space.sample()
        shown = {key: observation[key] for key in seen}
        assert agent.act(shown, *mask) == exported.act(shown, *mask) == whole.decide(encode(observation), memory)[0, 0]
        np.testing.assert_allclose(agent._memories["agent_0"][0], memory[0], atol=1e-5)
    with pytest.raises(UsageError, match="critic_only"):
        agent.value(shown)


def test_the_kernel_runs_the_actor_and_gives_torchs_gradient():
    model, *_ = model_of(SEEN, {"env.frame_stack": 2})
    gradients = []
    for kernel in (False, True):
        model.config.training.kernel = kernel
        engine = create_engine(new_policy(model.specs["default"], model.config, 0), model.config, "cpu")
        inputs = torch.randn(4, 3, engine.policy.input_size, generator=torch.Generator().manual_seed(0))
        outputs, values, _ = engine.forward(inputs, engine.policy.initial_state(3), torch.zeros(4, 3, dtype=bool))
        gradients.append(engine.backward(outputs.sum() + values.square().sum()))
    assert isinstance(engine, KernelEngine)
    assert engine.compiled.found.state
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("algo", ["a3c", pytest.param("sac", marks=pytest.mark.slow)])
def test_a_run_is_scored_and_exported_without_the_true_state(cli, algo):
    words = "--env", PENDULUM, "--env-kwargs", "state=true", "env.critic_only=state", "--algo", algo
    assert cli(*words, "--timesteps", 1000, "--run-dir", "run")[0] == 0
    scores = (
        evaluate(cli, "run", "--env", PENDULUM, "--env-kwargs", f"state={shown}", "--num-episodes", 2)
        for shown in (True, False)
    )
    assert len({score["mean_reward"] for score in scores}) == 1
    assert cli("export", "run", "--c", "policy.h", "--onnx", "policy.onnx", "--fmu", "policy.fmu")[0] == 0
    assert "observation.sensors[1]" in Path("policy.h").read_text()
    assert "observation.state" not in Path("policy.h").read_text() + Path("policy.onnx").read_text("latin1")
    assert Agent.load("run").act({"sensors": np.ones(2)}) in gym.make("Pendulum-v1").action_space


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--env", "CartPole-v1", "env.critic_only=state"), "is no Dict"),
        (("--env", PENDULUM, "--env-kwargs", "state=true", "env.critic_only=stat"), "Did you mean state?"),
        (("--env", PENDULUM, "env.critic_only=sensors"), "nothing to see"),
    ],
)
def test_entries_that_cannot_be_hidden_are_refused(refused, words, cause):
    assert cause in refused(*words)
