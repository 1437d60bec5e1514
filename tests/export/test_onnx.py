import numpy as np
import onnxruntime
import pytest
from helpers import CLASSIC, awkward, custom, saved, slow

from hogwild import Agent
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import leaves, pick


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        slow("BipedalWalker-v3", None),
        slow(awkward("Lopsided"), {"algo": "ppo", "agent.head": "squashed"}),
        slow(custom("Everything"), {"env.frame_stack": 2, "env.frame_skip": 3}),
        (custom("Picture"), {"env.grayscale": True, "env.resize": 12}),
        slow("Pendulum-v1", {"network.action_gain": 10}),
    ],
    ids=["classic-walker", "float64", "nested", "pixels", "last-action"],
)
def test_onnx_runtime_matches_the_agent_over_a_whole_episode(cli, env, settings):
    path = saved(env, settings) if settings else CLASSIC
    assert cli("export", path, "--onnx", "policy.onnx")[0] == 0
    session, agent, env = onnxruntime.InferenceSession("policy.onnx"), Agent.load(path), EnvSource(env).make()
    memory = {
        i.name: np.zeros((1, i.shape[1]), np.float32) for i in session.get_inputs() if "observation" not in i.name
    }
    (observation, _), over = env.reset(seed=0), False
    while not over:
        inputs = {
            ".".join(map(str, ("observation", *route))): np.asarray(pick(observation, route), leaf.dtype)[None]
            for route, leaf in leaves(env.observation_space)
        }
        outputs = dict(zip((o.name for o in session.get_outputs()), session.run(None, inputs | memory), strict=True))
        memory, action = {name: outputs[f"next_{name}"] for name in memory}, agent.act(observation)
        for route, _ in leaves(env.action_space):
            np.testing.assert_allclose(
                outputs[".".join(map(str, ("action", *route)))][0], pick(action, route), atol=1e-4
            )
        observation, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated
