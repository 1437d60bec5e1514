"""Where tensors live, checked without a GPU: torch's `meta` device stands in for one."""

import pytest
import torch
from helpers import Bench, built_in, custom, problem
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hogwild import block
from hogwild.algorithms.replay.transitions import Transitions
from hogwild.config import loading
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request
from hogwild.shared.job import Job
from hogwild.shared.layout import run_layout
from hogwild.shared.state import SharedState
from hogwild.shared.stores import Replica

aten = torch.ops.aten


class Device(TorchDispatchMode):
    """Refuses an operation that mixes devices, as CUDA would, and counts the values that leave the device."""

    moved = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords, source = keywords or {}, arguments[operation is aten.copy_.default] if arguments else None
        if getattr(source, "is_meta", False):
            if operation is aten._local_scalar_dense.default:
                return 1e-3
            if operation is aten._to_copy.default and str(keywords.get("device")) == "cpu":
                self.moved = max(self.moved, source.numel())
                return torch.ones(source.shape, dtype=source.dtype)
            if operation is aten.copy_.default and not arguments[0].is_meta:
                self.moved = max(self.moved, source.numel())
                return arguments[0]
        devices = {item.device for item in tree_leaves((arguments, keywords)) if torch.is_tensor(item) and item.dim()}
        assert len(devices) < 2 or operation is aten.copy_.default, operation
        return operation(*arguments, **keywords)


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("a3c", custom("Picture"), {"agent.vtrace": True}),
        ("a3c", custom("Everything"), {"agent.vtrace": True}),
        ("a2c", problem("Doors"), {"agent.recurrent": True, "agent.encoder": problem("Network")}),
        ("ppo", custom("Picture"), {"training.num_epochs": 1}),
        ("ppo", custom("Everything"), {"training.num_epochs": 1, "agent.recurrent": True}),
        ("sac", "Pendulum-v1", {"agent.model": "CONV"}),
        ("dqn", custom("Picture"), {}),
    ],
)
def test_a_single_learner_keeps_its_weights_on_its_device(algo, env, settings):
    settings = settings | {"algo": algo, "collector.num_envs": 2, "collector.num_steps": 4}
    plan = plan_new(Request({"env.id": env, "collector.workers": 1} | settings))
    config, specs = plan.config, plan.start.specs
    shared = SharedState(block.allocate(run_layout(specs, config)), specs, config)
    master = shared.policies["default"]
    batch = None if config.algorithm.replay else Bench(env, settings).collect()["default"]
    with Device() as device:
        replica = Replica(master, 0, "meta")
        policy = replica.engine.policy
        inputs, actions, row = (
            torch.zeros(8, *shape).numpy() for shape in ([policy.input_size], [policy.actions.size], [])
        )
        batch = batch or Transitions(inputs, actions, row, row, inputs, row)
        algorithm = built_in(replica, shared)
        loss, _ = algorithm.loss(next(algorithm.batches(batch)))
        assert replica.descend(*algorithm.gradient(loss), as_it_is=False)
        assert (device.moved == master.weights.size) == (algo == "a3c")
        replica.publish()
        assert device.moved == master.weights.size
    assert master.optimizer["step"] > 0


def test_only_the_learner_gets_its_gpu():
    config = loading.build({"algo": "ppo", "collector.workers": 16, "training.learner_gpu": 1})
    assert [Job(config, None, {}, None, None, 0, index).gpu_id for index in range(18)] == [1, *[-1] * 17]
