"""Steps a batch of environments with the current policies, without gradients, and records rollouts."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hogwild.config import Config
from hogwild.distributions import Sampler
from hogwild.engine import Engine
from hogwild.environment import BatchEnv, Step
from hogwild.model import Policy
from hogwild.normalizer import CLIP, Moments, Normalizer, reward_divisor
from hogwild.player_util import Memory


class Rollout(NamedTuple):
    """T steps in B slots. Axis 1 of every array is the slot."""

    inputs: np.ndarray  # [T, B, D], normalised and stacked
    actions: np.ndarray  # [T, B, A], as sampled
    outputs: np.ndarray  # [T, B, P], of the action head that acted
    rewards: np.ndarray  # [T, B], shaped for training
    bootstraps: np.ndarray  # [T, B], the next observation's value, at truncations and the last step
    starts: np.ndarray  # [T, B], where the LSTM state was cleared before the step
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # [T, B], false for absent agents and damaged observations
    state: np.ndarray  # [2, B, H], the LSTM state before the first step


def rollout_layout(policy: Policy, steps: int, slots: int) -> dict[str, tuple[tuple[int, ...], str]]:
    widths = {"inputs": policy.input_size, "actions": policy.actions.size, "outputs": policy.actor.size}
    layout: dict[str, tuple[tuple[int, ...], str]] = {"state": ((2, slots, policy.state_size), "float32")}
    layout |= {name: ((steps, slots, width), "float32") for name, width in widths.items()}
    layout |= dict.fromkeys(("rewards", "bootstraps"), ((steps, slots), "float32"))
    return layout | dict.fromkeys(("starts", "terminated", "truncated", "valid"), ((steps, slots), "bool"))


@dataclass
class Experience:
    """What one call of the collector yields. Dictionaries are keyed by policy."""

    frames: int = 0
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    moments: dict[str, dict[str, Moments]] = field(default_factory=dict)
    episode_rewards: dict[str, list[float]] = field(default_factory=dict)
    bad_observations: int = 0
    bad_rewards: int = 0
    timeouts: dict[str, list[bool]] = field(default_factory=dict)  # for each episode that ended


class Track:
    """The slots of one policy: acts for them, and writes their rollout."""

    def __init__(self, engine: Engine, observations: np.ndarray, config: Config, seed: int) -> None:
        self.engine, self.observations, self.config = engine, observations, config
        self.policy = policy = engine.policy
        steps, slots = config.collector.num_steps, len(observations)
        self.rollout = Rollout(**{name: np.zeros(*kind) for name, kind in rollout_layout(policy, steps, slots).items()})
        self.measurements = np.zeros((steps, slots, policy.observations.measured))
        self.returns = np.zeros((steps, slots, 1))
        self.memory = Memory(policy, slots)
        self.sampler, self.random = Sampler(policy.actor), np.random.default_rng(seed)
        self.ended = np.ones(slots, bool)
        self.totals, self.discounted = np.zeros(slots), np.zeros(slots)
        self.episode_rewards: list[float] = []
        self.timeouts: list[bool] = []
        self.bad_observations = 0
        self.lowest = self.highest = 0.0

    def begin(self, statistics: dict[str, Moments]) -> None:
        self.normalizer = Normalizer(statistics["observations"], self.policy.observations.size, self.config.env)
        self.divisor = reward_divisor(statistics["returns"], self.config.env)
        self.rollout.state[:] = self.memory.state
        if not self.config.synchronous:
            self.engine.start_tape()
        self.episode_rewards, self.timeouts, self.bad_observations = [], [], 0

    def act(self, t: int) -> np.ndarray:
        memory, rollout = self.memory, self.rollout
        rollout.inputs[t] = memory.frames = memory.with_frame(self.normalizer(self.observations))
        outputs, memory.state = self.engine.step(memory.frames, memory.state)
        rollout.outputs[t] = outputs
        rollout.actions[t], actions = self.sampler(outputs, self.random)
        return actions

    def act_randomly(self) -> np.ndarray:
        return self.policy.actions.sample(self.random, len(self.ended))

    def _next_values(self, encoded: np.ndarray, rows: np.ndarray) -> np.ndarray:
        frames = self.memory.with_frame(self.normalizer(encoded[rows]), rows)
        return self.engine.values(frames, self.memory.state[:, rows])

    def _reinterpret_endings(self, step: Step) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rewards, terminations and truncations as training should see them."""
        env, rewards, terminated, truncated = self.config.env, step.rewards, step.terminated, step.truncated
        arrived = terminated & step.acted & (rewards > (np.inf if env.bootstrap_above is None else env.bootstrap_above))
        if env.timeout_reward is not None:
            rewards = np.where(truncated & np.isfinite(rewards), env.timeout_reward, rewards)
            terminated, truncated = terminated | truncated, np.zeros_like(truncated)
        return rewards, terminated & ~arrived, truncated | arrived

    def record(self, t: int, step: Step) -> None:
        rollout = self.rollout
        self.measurements[t] = self.observations[:, : self.measurements.shape[2]]
        rollout.starts[t], rollout.valid[t] = self.ended, step.acted
        if np.isnan(self.observations.sum()):
            damaged = np.isnan(self.observations).any(1)
            rollout.valid[t] &= ~damaged
            self.bad_observations += int(damaged.sum())
        self.totals += step.rewards
        self.ended = step.terminated | step.truncated
        rewards, rollout.terminated[t], rollout.truncated[t] = step.rewards, False, False
        if self.ended.any():
            rewards, rollout.terminated[t], rollout.truncated[t] = self._reinterpret_endings(step)
            # A time limit is not a failure: the episode could have gone on, so its value is kept.
            if len(rows := np.flatnonzero(rollout.truncated[t])):
                rollout.bootstraps[t, rows] = self._next_values(step.final_observations, rows)
            self.bad_observations += int(np.isnan(step.final_observations[self.ended]).any(1).sum())
            self.episode_rewards += self.totals[self.ended & step.acted].tolist()
            self.timeouts += step.truncated[self.ended & step.acted].tolist()
            self.totals[self.ended] = 0
            self.memory.forget(np.flatnonzero(self.ended))
        rollout.rewards[t] = rewards
        self.observations = step.observations

    def _penalty(self) -> float:
        """Stands in for a reward that is not finite. It is worse than getting the lowest finite one for ever."""
        extremes = np.array([self.lowest, self.highest]) / self.divisor
        lowest, highest = extremes.clip(-CLIP, CLIP) if self.config.env.normalize_reward else extremes
        return float(lowest / max(1 - self.config.agent.gamma, 1e-3) - 2 * (highest - lowest or 1))

    def finish(self, steps: int) -> dict[str, Moments]:
        """Complete the rollout's values and rewards. Returns the moments of what it saw."""
        rollout, env = self.rollout, self.config.env
        if len(rows := np.flatnonzero(~self.ended)):
            rollout.bootstraps[steps - 1, rows] = self._next_values(self.observations, rows)
        rewards = rollout.rewards[:steps].astype(float) * env.reward_scale
        rewards[spoilt := np.isinf(rewards)] = 0
        if env.reward_floor is not None:
            rewards = rewards.clip(min=env.reward_floor)
        kept = self.config.agent.gamma * ~rollout.starts
        for t in range(steps):
            self.returns[t, :, 0] = self.discounted = self.discounted * kept[t] + rewards[t]
        rollout.rewards[:steps] = (rewards / self.divisor).clip(-CLIP, CLIP) if env.normalize_reward else rewards
        self.lowest, self.highest = min(self.lowest, rewards.min()), max(self.highest, rewards.max())
        if spoilt.any():
            rollout.rewards[:steps][spoilt] = self._penalty()
        valid = rollout.valid[:steps]
        return {
            "observations": Moments.of(self.measurements[:steps][valid]),
            "returns": Moments.of(self.returns[:steps][valid]),
        }


class Collector:
    def __init__(self, envs: BatchEnv, engines: dict[str, Engine], config: Config, seed: int) -> None:
        self.envs, self.num_steps = envs, config.collector.num_steps
        self.tracks = {
            name: Track(engines[name], observations, config, seed + index)
            for index, (name, observations) in enumerate(envs.reset().items())
        }

    def collect(self, statistics: dict[str, dict[str, Moments]], random_steps: int = 0) -> Experience:
        """One rollout, valid until the next call. With `random_steps`, only statistics of that many random steps."""
        tracks, envs = self.tracks.items(), self.envs
        frames, bad_rewards = envs.frames, envs.bad_rewards
        experience = Experience()
        for name, track in tracks:
            track.begin(statistics[name])
        left = random_steps or self.num_steps
        while steps := min(left, self.num_steps):
            left -= steps
            for t in range(steps):
                actions = {name: track.act_randomly() if random_steps else track.act(t) for name, track in tracks}
                for name, step in envs.step(actions).items():
                    self.tracks[name].record(t, step)
            for name, track in tracks:
                moments, earlier = track.finish(steps), experience.moments.get(name)
                experience.moments[name] = {k: earlier[k].merge(moments[k]) for k in moments} if earlier else moments
        for name, track in tracks:
            experience.episode_rewards[name], experience.timeouts[name] = track.episode_rewards, track.timeouts
            experience.bad_observations += track.bad_observations
            if not random_steps:
                experience.rollouts[name] = track.rollout
        experience.frames, experience.bad_rewards = envs.frames - frames, envs.bad_rewards - bad_rewards
        return experience
