"""The compiled kernel gives what torch gives."""

import copy
import shutil

import pytest
import torch
from helpers import Bench, awkward, custom, problem

from hogwild import kernel
from hogwild.engine import Engine
from hogwild.kernel.engine import KernelEngine


@pytest.fixture(params=kernel.builds())
def build(request, monkeypatch):
    monkeypatch.setenv("HOGWILD_KERNEL", request.param)
    kernel.library.cache_clear()
    yield
    kernel.library.cache_clear()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_installing_built_it():
    assert "portable" in kernel.builds()


ODD = {
    "network.model": "MLP",
    "env.resize": 8,
    "network.hidden_sizes": [70, 19],
    "network.value_sizes": [33, 5],
    "collector.num_envs": 7,
}
PPO = {"algo": "ppo", "ppo.num_epochs": 2, "ppo.sub_batch_size": 300, "ppo.target_kl": None, "agent.lr": 0.01}


def passes(engine, rollout):
    """What two passes give, and the gradient of a loss that uses both, and a weight too."""
    inputs, state, starts = map(torch.from_numpy, (rollout.inputs, rollout.state, rollout.starts))
    results = *engine.forward(inputs, state, starts), *engine.forward(inputs.flip(1), state, starts)
    loss = sum((item - 0.3).tanh().mean() for item in (*results[:2], *results[3:5])) + engine.parameters[0].sum() / 100
    gradient = engine.backward(loss)
    return results, gradient / gradient.norm()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (custom("Everything"), {"shaping.noise": 0.5, "network.head": "bounded"}),
        (custom("HalfBounded"), {"network.recurrent": False, "network.activation": "relu", "network.head": "bounded"}),
        (problem("Doors"), {"env.frame_stack": 2}),
        (awkward("Nested"), {"algo": "a2c"}),
        (
            custom("HalfBounded"),
            {"network.action_gain": 5, "network.head_scale": 900, "collector.num_envs": 100, "collector.num_steps": 50},
        ),
        (custom("Everything"), {"network.separate_critic": True, "network.skip_connection": False}),
        (custom("Everything"), {"network.separate_critic": True, "network.skip_connection": True}),
        (custom("Everything"), PPO | {"network.recurrent": True, "network.skip_connection": True}),
        (custom("HalfBounded"), {"network.skip_connection": True}),
        (custom("Everything"), PPO),
        (custom("HalfBounded"), {"network.model": "CONV", "env.frame_stack": 3}),
        (custom("Picture"), {"network.model": "CONV", "env.resize": 15, "network.activation": "relu"}),
        (custom("Picture"), PPO | {"network.model": "CONV", "env.resize": 41, "network.hidden_sizes": []}),
        (custom("Planes"), {"network.model": "CONV"}),
        ("Taxi-v4", {}),
        (custom("HalfBounded"), PPO | {"network.recurrent": True}),
        (problem("Doors"), PPO | {"network.recurrent": True, "network.separate_critic": False}),
    ],
)
def test_its_layers_give_what_torchs_give(build, env, settings):
    lstm = settings.get("network.recurrent", "algo" not in settings)
    bench = Bench(env, ODD | ({"network.hidden_size": 21} if lstm else {}) | settings)
    engine = bench.store.replicas["default"].engine
    assert isinstance(engine, KernelEngine)
    for _ in range(3):
        rollout = bench.collect()["default"]
        plain = Engine(copy.deepcopy(engine.policy), bench.config, "cpu")
        torch.testing.assert_close(passes(engine, rollout), passes(plain, rollout), atol=1e-4, rtol=1e-3)
        step = rollout.inputs[0], rollout.state, rollout.starts[0]
        torch.testing.assert_close(engine.act(*step), plain.act(*step), atol=1e-4, rtol=1e-3)
        torch.testing.assert_close(engine.values(*step[:2]), plain.values(*step[:2]), atol=1e-4, rtol=1e-3)
        assert "policy_loss" in bench.learn({"default": rollout}, progress=0.5)


def test_a_kernel_from_other_sources_is_not_loaded(monkeypatch):
    monkeypatch.setattr(kernel, "source_checksum", lambda: 0)
    assert kernel.builds() == {}


def test_without_the_kernel_a_run_still_learns(monkeypatch):
    monkeypatch.setattr(kernel, "library", lambda: None)
    bench = Bench(awkward("Match"))
    for number in range(100):
        bench.learn(bench.collect(), progress=number / 100)  # with which exploration fades
    assert type(bench.store.replicas["default"].engine).__name__ == "Engine"
    assert bench.shared.recent_return > 8
