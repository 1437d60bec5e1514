import numpy as np
import pytest
import torch
from helpers import Bench, awkward

from hogwild.config.groups import OptimizerConfig
from hogwild.shared.stores import Replica
from hogwild.shared_optim import SharedOptimizer, moment_names


def optimizer_for(weights, config):
    state = {name: torch.zeros_like(weights) for name in moment_names(config)} | {"step": torch.zeros(1).long()}
    return SharedOptimizer(weights, config, {name: item.share_memory_() for name, item in state.items()})


@pytest.mark.parametrize(
    ("config", "theirs"),
    [
        (OptimizerConfig(), lambda p: torch.optim.Adam(p, 0.01)),
        (
            OptimizerConfig(amsgrad=True, betas=[0.8, 0.9], eps=1e-3),
            lambda p: torch.optim.Adam(p, 0.01, (0.8, 0.9), 1e-3, amsgrad=True),
        ),
        (OptimizerConfig(name="RMSprop", eps=0.1), lambda p: torch.optim.RMSprop(p, 0.01, eps=0.1)),
    ],
)
def test_the_rule_is_torchs(config, theirs):
    torch.manual_seed(0)
    weights = torch.randn(40)
    parameter = weights.clone().requires_grad_()
    ours, reference = optimizer_for(weights, config), theirs([parameter])
    for step in range(60):
        parameter.grad = torch.randn(40) * 10.0 ** (1 - step % 4)
        ours.step(parameter.grad, 0.01)
        reference.step()
    torch.testing.assert_close(weights, parameter.detach())


def step_once(optimizer):
    optimizer.step(torch.ones(3), 0.1)


def test_one_process_sees_the_update_of_another():
    optimizer = optimizer_for(torch.zeros(3).share_memory_(), OptimizerConfig())
    process = torch.multiprocessing.get_context("spawn").Process(target=step_once, args=(optimizer,))
    process.start()
    process.join()
    assert optimizer.weights.tolist() == pytest.approx([-0.1] * 3)
    assert optimizer.state["exp_avg"].tolist() == pytest.approx([0.1] * 3)
    assert optimizer.state["step"] == 1


def test_a_second_moment_lost_to_a_race_cannot_blow_up_the_weights():
    optimizer = optimizer_for(torch.zeros(1), OptimizerConfig())
    optimizer.state["exp_avg"] += 1
    optimizer.step(torch.zeros(1), 1e-3)
    assert abs(optimizer.weights.item()) < 1e-2


@pytest.mark.parametrize("shared", [True, False])
def test_workers_share_weights_always_and_moments_on_request(shared):
    bench = Bench(awkward("Match"), {"collector.workers": 2, "optimizer.shared": shared})
    other = Replica(bench.shared.policies["default"], 1, "cpu")
    before = other.engine.weights.clone()
    bench.learn(bench.collect())
    other.pull()
    assert not torch.equal(other.engine.weights, before)
    assert other.optimizer.state["step"] == shared
    assert bool(other.optimizer.state["exp_avg"].any()) == shared


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e30])
def test_a_gradient_that_is_not_finite_changes_nothing(algo, poison):
    bench = Bench(awkward("Match"), {"algo": algo})
    master, rollouts = bench.shared.policies["default"], bench.collect()
    before = master.weights.copy()
    rollouts["default"].rewards[:] = poison
    with np.errstate(all="ignore"):
        assert "policy_loss" not in bench.learn(rollouts)
    assert np.array_equal(master.weights, before)
    assert not any(array.any() for array in master.optimizer.values())
    assert bench.shared.counters().nonfinite["gradients"] >= 1
