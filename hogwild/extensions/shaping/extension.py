"""Each part is off unless its key under `shaping` is set."""

from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Steps
from hogwild.algorithms.losses import masked_mean
from hogwild.extension import Extension
from hogwild.extensions.shaping import Settings

LATE_PROGRESS = 0.9
# A beginner's statistics weigh like this many samples. Those of twice as many belong to a trained policy.
SHORT_MEMORY = 40_000


class Shaping(Extension):
    name = "shaping.waive_on_timeout"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.timeouts: list[bool] = []
        """For each recent episode, whether it ran out of time."""

    def state_dict(self) -> dict[str, Any]:
        return {"timeouts": self.timeouts} if self.settings.waive_on_timeout else {}

    def adjust(self, controls: Controls) -> None:
        """Costs grow with progress, so that a policy learns to move before it learns caution."""
        settings = self.settings
        shared = self.process.shared
        phase = controls.progress if shared.scheduled else 1.0
        self.termination_cost = settings.termination_cost * phase**2
        self.action_cost = settings.action_cost * phase**2
        if settings.late_termination_cost is not None and phase >= LATE_PROGRESS:
            self.termination_cost = settings.late_termination_cost
        count = self.process.shared.recent_episodes
        share = 1 - sum(self.timeouts[-count:]) / count
        self.termination_cost *= share
        self.action_cost *= share
        if settings.reward_floor is not None:  # which is there to discount rare losses
            controls.rare_size = 0
            controls.entropy_coeff = self.config.agent.entropy_coeff

        recent = shared.recent_return
        if settings.forget_below is not None and (recent is None or recent < settings.forget_below):
            samples = max(policy.statistics()["observations"].count for policy in shared.policies.values())
            if samples < 2 * SHORT_MEMORY:
                controls.statistics_memory = SHORT_MEMORY

    def change_rewards(self, steps: Steps) -> None:
        settings = self.settings
        timed_out = steps.truncated & ~steps.restarted
        if settings.waive_on_timeout:
            ended = (steps.terminated | timed_out) & steps.valid
            self.timeouts = (self.timeouts + timed_out[ended].tolist())[-self.process.shared.recent_episodes :]
        arrived = steps.terminated & steps.valid & (steps.rewards > (settings.bootstrap_above or 0))
        if settings.timeout_reward is not None:  # running out of time is a failure
            steps.rewards[timed_out] = settings.timeout_reward
            steps.terminated = steps.terminated | timed_out
            steps.truncated = steps.truncated & ~timed_out
        if settings.bootstrap_above is not None:  # a good ending is none, so the value of its last state is kept
            steps.terminated = steps.terminated & ~arrived
            steps.truncated = steps.truncated | arrived
        steps.rewards *= settings.reward_scale
        if settings.reward_floor is not None:  # a large penalty would teach a beginner not to try
            steps.rewards = np.maximum(steps.rewards, settings.reward_floor)

    def change_scaled_rewards(self, steps: Steps) -> None:
        steps.rewards = steps.rewards - self.termination_cost * steps.terminated

    def add_to_loss(self, algorithm: Any, batch: Any) -> Any:
        """Exploration noise hides the cost of small actions from the policy gradient. A term in the loss sees it."""
        if not (self.action_cost and hasattr(algorithm, "distribution") and algorithm.policy.actions.continuous):
            return 0
        return self.action_cost * masked_mean(algorithm.distribution.mean.abs().sum(-1), algorithm.valid)
