"""Fresh noise averages out before it has led anywhere, and a policy that is only charged for effort learns to rest.

So until a few rewards have been found, noise is held and only the critic learns. No reward is changed.
"""

import numpy as np

from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Experience, Steps
from hogwild.extension import Extension

# The search ends once this many rollouts have told something, or after this share of the run.
MOST_FINDS = 48
MOST_PROGRESS = 0.25


def tells_something(steps: Steps) -> bool:
    """Whether an episode ended by itself, or a reward is more than a constant and a charge for large actions."""
    codec = steps.algorithm.policy.actions
    rewards = steps.rewards[steps.valid]
    if (steps.terminated & steps.valid).any() or not np.isfinite(rewards).all():
        return True
    values = codec.to_units(steps.actions[steps.valid])[:, : codec.continuous]
    efforts = np.column_stack([np.ones(len(rewards)), np.abs(values).sum(1), np.square(values).sum(1)])
    unexplained = rewards - efforts @ np.linalg.lstsq(efforts, rewards)[0]
    return bool(np.abs(unexplained).sum() > 1e-4 * np.abs(rewards).sum())


class Search(Extension):
    """Each worker counts for itself. The longer it has found nothing, the more finds it waits for."""

    adds_signal = False
    blanks = finds = 0

    @property
    def is_learner(self) -> bool:
        return bool(self.process.job.index < self.config.learners)

    def state_dict(self) -> dict[str, int]:
        """A learner on a GPU sees no rewards as they came, so it follows the first worker's counts."""
        return {"blanks": self.blanks, "finds": self.finds} if self.config.learners else {}

    def load_state_dict(self, state: dict[str, int]) -> None:
        if self.is_learner:
            super().load_state_dict(state)

    def adjust(self, controls: Controls) -> None:
        # A model that is loaded, or most other extensions, give the policy something else to learn from.
        config = self.config
        guided = any(extension.adds_signal for extension in self.process.extensions)
        needless = config.training.load or guided or not config.algorithm.local_updates
        if needless or controls.progress > MOST_PROGRESS or self.finds > min(3 * self.blanks, MOST_FINDS):
            self.process.post_states()
            self.retire()
        elif self.blanks or (self.is_learner and not self.finds):  # which may not have heard yet
            # The policy gradient is only right for noise that is drawn anew at each step.
            controls.held_steps = self.settings.hold_noise
            controls.moves_actor = False

    def after_update(self, experience: Experience) -> None:
        if experience.steps:
            found = any(map(tells_something, experience.steps.values()))
            self.finds += found
            self.blanks += not self.finds
