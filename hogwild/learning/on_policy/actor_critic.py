"""Advantage actor-critic (Mnih et al., 2016), as A3C and A2C use it."""

from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.rollout import Rollout
from hogwild.nets.distributions import Distribution


class ActorCritic(Learner):
    """One policy-gradient step for each rollout."""

    def update(self, rollout: Rollout, progress: float) -> Metrics:
        outputs, values = self.forward(*map(self.tensor, (rollout.inputs, rollout.state, rollout.starts)))
        advantages, returns = self.targets(rollout, values)
        policy = Distribution(self.policy.actor, outputs)
        policy_loss = -policy.log_prob(self.tensor(rollout.actions)) * advantages
        return self.optimise(policy, policy_loss, returns - values, self.tensor(rollout.valid), progress)
