"""Advantage actor-critic (Mnih et al., 2016), as A3C and A2C use it."""

from torch import Tensor

from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution


class ActorCritic(Learner):
    """One policy-gradient step for each rollout."""

    def terms(self, rollout: Rollout) -> tuple[Distribution, Tensor, Tensor, Tensor]:
        """The policy, and for each sample its loss, the critic's error and whether it counts."""
        outputs, values = self.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        advantages, returns = self.targets(rollout, values)
        policy = Distribution(self.policy.actor, outputs)
        policy_loss = -policy.log_prob(self.tensor(rollout.actions)) * advantages
        return policy, policy_loss, returns - values, self.tensor(rollout.valid)

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        def fast() -> Metrics:
            assert self.compiled
            values = self.compiled.unroll(rollout.inputs, rollout.state, rollout.starts)
            advantages, returns = (item.numpy() for item in self.targets(rollout, self.tensor(values)))
            return self.compiled.rollout_gradient(
                rollout.actions, advantages, returns, rollout.valid, self.coefficients(progress)
            )

        if self.compiled and self.fast_agrees(fast, lambda: self.objective(*self.terms(rollout), progress)[0]):
            return self.follow_engine(fast(), progress)
        return self.optimise(*self.terms(rollout), progress)
