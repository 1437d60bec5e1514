"""From the environment's rewards to those that are learnt from, in the order of the changes."""

import numpy as np

from hogwild.envs.goals import goal_parts
from hogwild.learning.controls import Controls
from hogwild.learning.rewards.failure_cost import FailureCost
from hogwild.learning.rewards.limit_penalty import CostUnit, NoiseCost, penalised
from hogwild.learning.rewards.novelty import Novelty
from hogwild.learning.rewards.scaling import RewardNormalizer
from hogwild.learning.rewards.shaping import reshape
from hogwild.learning.rollout import Rollout
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.nets.normalizer import Moments, reward_divisor


class TrainingRewards:
    """For the rollouts of one writer."""

    def __init__(self, writer: RolloutWriter, judged: bool) -> None:
        """`judged` says that the trials see its episodes, as they do the first policy's."""
        config, policy, slots = writer.config, writer.policy, len(writer.ended)
        self.writer, self.config, self.judged, replays = writer, config, judged, config.algorithm.replay
        self.failure_cost = FailureCost(slots) if config.env.detect_failures else None
        relabelled = replays and config.replay.hindsight and goal_parts(policy.observations)
        self.normalizer, self.cost_unit = RewardNormalizer(config, slots, bool(relabelled)), CostUnit()
        self.novelty = Novelty(policy.observations) if config.shaping.novelty else None
        smooth = config.limits.smooth if policy.actions.continuous and not replays else None
        self.noise_cost = NoiseCost(writer, smooth) if smooth else None

    def shaped(self, raw: Rollout, controls: Controls) -> Rollout:
        """Still in the environment's units."""
        rollout, steps = raw._replace(rewards=raw.rewards.astype(float)), len(raw.rewards)
        if self.failure_cost:
            rollout = self.failure_cost(
                rollout, self.writer.lengths[:steps], self.writer.failed[:steps], controls.gamma
            )
        return reshape(rollout, self.writer.restarted[:steps], self.config.shaping)

    def normalised(
        self, raw: Rollout, shaped: Rollout, returns: Moments, controls: Controls
    ) -> tuple[Rollout, Moments]:
        """Scaled by the statistics `returns`, and with any bonus. Also gives the moments of its own returns."""
        self.normalizer.gamma = controls.gamma
        on_time = self.judged & (self.writer.lengths[: len(raw.rewards)] == controls.common_length)
        rollout, moments = self.normalizer(shaped, np.isinf(raw.rewards), returns, on_time)
        if self.novelty and controls.novelty and returns.count:  # before which its bins have no scale
            reached = self.writer.reached[: len(raw.rewards)]
            rollout.rewards[:] += self.novelty.bonus(reached, self.writer.normalizer, controls.novelty)
        return rollout, moments

    def less_limit_costs(self, raw: Rollout, rollout: Rollout, returns: Moments, controls: Controls) -> Rollout:
        share = self.cost_unit.share(reward_divisor(returns, self.config.env))
        costs = np.array([step.costs for *_, step in self.writer.steps])
        if self.noise_cost:
            costs[..., -1] -= self.noise_cost(raw)
        return rollout._replace(rewards=penalised(rollout.rewards, share * costs, np.array(controls.limit_weights)))
