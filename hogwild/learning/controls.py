"""Everything that changes during a run, as one record. Schedules fill it in, and then trials adjust it."""

from dataclasses import dataclass

import numpy as np

from hogwild.config.schema import Config
from hogwild.learning.imitation.schedule import Stage

LATE_PROGRESS = 0.9
# Early restarts begin with episodes this long.
FIRST_FRAMES = 25
# Rare rewards widen the spread that all are divided by. So the entropy bonus is cut to this over their size.
RARE_ENTROPY = 100


@dataclass
class Controls:
    frames: int
    spent: float
    """The share of the budget."""
    lr: float
    gamma: float
    entropy: float
    barrier: float
    noise: float
    """Multiplies the deviation of continuous actions."""
    termination_cost: float
    action_cost: float
    novelty: float
    restart_frames: float
    """About how long training episodes may be, or 0 for their whole length."""
    common_length: int = 0
    """The steps that every episode so far has lasted, or 0 if they differ."""
    rare_size: float = 0.0
    """That of a rare, huge reward as a multiple of the common ones, or 0."""
    stage: Stage = Stage(cloned=1, anchor=0, rate_share=1)  # noqa: RUF009
    limit_weights: tuple[float, ...] = ()

    @classmethod
    def scheduled(cls, config: Config, progress: float = 0.0, frames: int = 0, spent: float = 0.0) -> "Controls":
        agent, shaping, growth = config.agent, config.shaping, config.collector.episode_growth
        # Costs are phased in, mostly late. A run with no schedule has them in full from the start.
        phase, late_cost = progress if config.scheduled else 1.0, shaping.late_termination_cost
        is_late = late_cost is not None and phase >= LATE_PROGRESS
        lowest_rate = agent.lr if agent.lr_min is None else min(agent.lr_min, agent.lr)
        # Noise can only be scheduled where the policy that acts is the one that learns.
        noise = shaping.noise * (1 + (shaping.final_noise - 1) * phase**2) if config.algorithm.local_updates else 1.0
        return cls(
            frames,
            spent,
            lr=agent.lr + (lowest_rate - agent.lr) * progress,
            gamma=agent.gamma,
            entropy=agent.entropy_coeff,
            barrier=shaping.log_barrier * (1 - phase) ** 3,
            noise=noise,
            termination_cost=(late_cost or 0.0) if is_late else shaping.termination_cost * phase**2,
            action_cost=shaping.action_cost * phase**2,
            novelty=shaping.novelty,
            restart_frames=FIRST_FRAMES + growth * frames if growth else 0,
        )

    @property
    def moves_actor(self) -> bool:
        """While a policy only imitates, it is the critic alone that learns from rewards."""
        return self.stage.cloned >= 1

    @property
    def entropy_coeff(self) -> float:
        return self.entropy * self.moves_actor * (RARE_ENTROPY / self.rare_size if self.rare_size else 1)

    @property
    def log_barrier(self) -> float:
        """A choice may have been ruled out before a rare reward was seen, and must be able to come back."""
        return max(self.barrier, self.entropy_coeff) if self.rare_size else self.barrier

    def charge_endings(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """For rewards that are normalised."""
        return rewards - np.float32(self.termination_cost) * terminated if self.termination_cost else rewards
