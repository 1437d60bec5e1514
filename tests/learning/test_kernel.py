"""The compiled kernel gives what torch gives."""

import copy
import shutil

import numpy as np
import pytest
import torch
from helpers import Bench, awkward, custom, problem

from hogwild import kernel
from hogwild.config.schema import EnvConfig, OptimizerConfig
from hogwild.learning.engines import agreement
from hogwild.learning.engines.compiled import CompiledEngine
from hogwild.learning.engines.plain import Engine
from hogwild.nets.normalizer import Moments, Normalizer
from hogwild.shared_optim import SharedAdam, SharedOptimizer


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
    "network.hidden_size": 21,
    "network.value_sizes": [33, 5],
    "collector.num_envs": 7,
}
COSTS = {"shaping.action_cost": 0.3, "shaping.log_barrier": 0.2, "agent.lr_min": 1e-3, "agent.entropy_coeff": 0.1}
PPO = {"algo": "ppo", "ppo.num_epochs": 2, "ppo.sub_batch_size": 300, "ppo.target_kl": None, "agent.lr": 0.01}


def own_loss(engine, rollout):
    """The value, the last state and the gradient of a loss that the kernel does not have."""
    arrays = rollout.inputs, rollout.state, rollout.starts
    loss, state = engine.actor_gradient(*arrays, lambda outputs: (outputs - 0.3).tanh().mean())
    return loss, state, engine.gradient / engine.gradient.norm()


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        (custom("Everything"), {"shaping.noise": 0.5, "network.head": "bounded", "agent.reuse_clip": 0.3}),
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
def test_every_update_is_that_of_the_loss_as_written(build, env, settings, monkeypatch):
    bench, errors = Bench(env, ODD | COSTS | settings), []
    engine = bench.store.replicas["default"].engine
    assert isinstance(engine, CompiledEngine)
    engine.threads = 2
    monkeypatch.setattr("hogwild.learning.engines.compiled.THREAD_WORK", 1)

    def holds(_, fast, written):
        ours, theirs = fast().clone(), written()
        errors.append(((ours - theirs).norm() / theirs.norm()).item())
        return True

    monkeypatch.setattr(agreement.Agreement, "holds", holds)
    for _ in range(5 if bench.config.agent.reuse else 3):
        rollout = bench.collect()["default"]
        plain = Engine(copy.deepcopy(engine.policy), bench.config, "cpu")
        for call in ("step_aside", "values"):
            both = (getattr(item, call)(rollout.inputs[0], rollout.state) for item in (engine, plain))
            torch.testing.assert_close(*both, atol=3e-5, rtol=1e-4)
        torch.testing.assert_close(*(own_loss(item, rollout) for item in (engine, plain)), atol=1e-4, rtol=1e-3)
        assert bench.learn({"default": rollout}, progress=0.5)["default"]
    assert np.median(errors) < 3e-5
    assert max(errors) < agreement.TOLERANCE


@pytest.mark.parametrize("amsgrad", [False, True])
def test_adam_in_one_pass_is_adam(build, amsgrad):
    config = OptimizerConfig(amsgrad=amsgrad, amsgrad_mix=0.5, betas=[0.7, 0.9])
    fast, plain = (SharedAdam(torch.ones(37), config) for _ in range(2))
    for gradient in torch.randn(20, 37, generator=torch.Generator().manual_seed(0)):
        fast.step(gradient, 0.01)
        SharedOptimizer.step(plain, gradient, 0.01)
    torch.testing.assert_close((fast.weights, fast.state), (plain.weights, plain.state))


def test_a_large_batch_is_standardised_like_its_rows(build):
    rows = np.random.default_rng(0).standard_cauchy((200, 3))
    rows[5, 1] = np.nan
    normalizer = Normalizer(Moments(9, np.array([1.0, 2, 3]), np.array([1.0, 4, 9])), 3, EnvConfig())
    np.testing.assert_allclose(normalizer(rows), [normalizer(row) for row in rows], rtol=1e-6)


def test_a_kernel_from_other_sources_is_not_loaded(monkeypatch):
    monkeypatch.setattr(kernel, "source_checksum", lambda: 0)
    assert (kernel.builds(), kernel.is_stale()) == ({}, bool(shutil.which("cc")))


def test_without_the_kernel_a_run_still_learns(monkeypatch):
    monkeypatch.setattr(kernel, "library", lambda: None)
    bench = Bench(awkward("Match"))
    for number in range(100):
        bench.learn(bench.collect(), progress=number / 100)  # with which exploration fades
    assert type(bench.store.replicas["default"].engine).__name__ == "Engine"
    assert bench.shared.recent_return > 8
