"""Measures how a policy acts, for the diagnosis."""

import math

import torch

from hogwild.engine import Engine
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution

AT_BOUND = 0.99


@torch.no_grad()
def behaviour(engine: Engine, rollout: Rollout) -> dict[str, float]:
    """`exploration` is the entropy's share of the most that choices can have, or else the noise's deviation."""
    if not rollout.valid.any():
        return {}
    head, codec, outputs = engine.policy.actor, engine.policy.actions, engine.tensor(rollout.outputs[rollout.valid])
    policy = Distribution(head, outputs)
    if not codec.continuous:
        return {"exploration": policy.entropy().mean().item() / (sum(map(math.log, codec.choices)) or 1)}
    stuck = (head.greedy(outputs)[:, : codec.continuous].abs() >= AT_BOUND) & head.has_bounds
    return {"exploration": policy.log_std.mean().exp().item(), "actions_at_bounds": stuck.float().mean().item()}
