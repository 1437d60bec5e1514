"""Batches for an off-policy learner: normalised, stacked, summed over n steps, and with goals in hindsight."""

from typing import NamedTuple

import numpy as np

from hogwild.config.schema import Config
from hogwild.learning.off_policy.buffer import Places, ReplayBuffer
from hogwild.learning.off_policy.hindsight import Hindsight
from hogwild.learning.rewards.limit_penalty import penalised
from hogwild.learning.rewards.scaling import RewardNormalizer
from hogwild.nets.normalizer import Moments, Normalizer


class Transitions(NamedTuple):
    """The value of `actions` at `inputs` is `rewards` + `discounts` * the value of `next_inputs`."""

    inputs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_inputs: np.ndarray
    terminated: np.ndarray
    valid: np.ndarray


class TransitionSampler:
    def __init__(self, buffer: ReplayBuffer, size: int, config: Config, seed: int, hindsight: Hindsight | None) -> None:
        self.buffer, self.size, self.config, self.hindsight = buffer, size, config, hindsight
        self.random, self.rewards = np.random.default_rng(seed), RewardNormalizer(config, 0, bool(hindsight))
        self.demonstrations: TransitionSampler | None = None
        """They then make up half of each batch, as in RLPD (Ball et al., 2023)."""
        # Later rewards would belong to the old goal.
        self.steps = 1 if hindsight else config.replay.n_steps

    def _inputs(self, places: Places, normalizer: Normalizer, goals: np.ndarray | None) -> np.ndarray:
        frames, same_episode = [], np.ones(len(places.rows), bool)
        for age in range(self.config.env.frame_stack):
            observations = self.buffer.observations(earlier := places.later(-age))
            if self.hindsight and goals is not None and len(goals):
                observations[: len(goals), self.hindsight.desired.columns] = goals
            frames.append(normalizer(observations))
            if age:
                same_episode &= self.buffer.at("acted", earlier) & (earlier.rows >= 0)
                frames[-1][~same_episode] = 0
        return np.concatenate(frames[::-1], 1) if len(frames) > 1 else frames[0]

    def sample(self, statistics: dict[str, Moments], limit_weights: tuple[float, ...] = ()) -> Transitions | None:
        size = self.config.replay.batch_size
        logged = (
            self.demonstrations.draw(size // 2, statistics, limit_weights) if self.demonstrations and size > 1 else None
        )
        own = self.draw(size - size // 2 if logged else size, statistics, limit_weights)
        return Transitions(*map(np.concatenate, zip(own, logged, strict=True))) if own and logged else own

    def draw(self, count: int, statistics: dict[str, Moments], limit_weights: tuple[float, ...]) -> Transitions | None:
        buffer, gamma = self.buffer, self.config.agent.gamma
        if (places := buffer.draw(count, self.random)) is None:
            return None
        ahead = places.later(np.arange(self.steps)[:, None])
        counted = np.logical_and.accumulate(buffer.at("acted", ahead))
        rewards, following = buffer.at("rewards", ahead), places.later(steps := counted.sum(0))
        terminated = buffer.at("terminated", following.later(-1))
        goals = self.hindsight.goals(buffer, places, self.random) if self.hindsight else None
        if self.hindsight and goals is not None and len(goals):
            rewards[0, : len(goals)], terminated[: len(goals)] = self.hindsight.relabel(buffer, places, goals)
        scaled = self.rewards.scale(rewards, ~np.isfinite(rewards), statistics["returns"])
        if limits := len(limit_weights):
            scaled = penalised(scaled, buffer.at("infos", ahead)[..., -limits:], np.array(limit_weights))
        normalizer = Normalizer(statistics["observations"], self.size, self.config.env)
        return Transitions(
            self._inputs(places, normalizer, goals),
            buffer.at("actions", places),
            (gamma ** np.arange(self.steps) @ (scaled * counted)).astype(np.float32),
            (gamma**steps * ~terminated).astype(np.float32),
            self._inputs(following, normalizer, goals),
            terminated,
            counted[0],
        )
