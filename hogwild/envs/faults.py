"""Faults in a plant's actuators and sensors, which `report` injects and `--robust` trains under."""

import copy
from typing import Any

import numpy as np

from hogwild.envs.batches.interface import Step
from hogwild.envs.spaces import ActionCodec, ObservationCodec

SIZES: dict[str, tuple[float, ...]] = {
    "gain": (-0.2, -0.1, 0.1, 0.2),
    "offset": (-0.1, -0.03, 0.03, 0.1),
    "noise": (0.02, 0.05, 0.1),
    "delay": (1, 2, 3),
}
"""Those that a report tries: a share of the action, a share of each signal's deviation for the next two, and steps."""
GAIN, OFFSET, NOISE, DELAY = range(4)
# In training, the chance that an episode has each fault, and its largest size. A longer delay can make a fast loop
# unstable whatever acts, and the huge costs of those episodes would then be all that is learnt from.
CHANCES, LARGEST = np.array([0.5, 0.15, 0.4, 0.4]), np.array([0.15, 0.05, 0.1, 1])


class Faults:
    """For several slots, on encoded observations and actions. Choices, images and masks are left alone."""

    def __init__(self, observations: ObservationCodec, actions: ActionCodec, slots: int, seed: Any) -> None:
        self.codec, self.origin, self.random = actions, np.array(actions.origin), np.random.default_rng(seed)
        self.bounds = np.where(actions.bounded, 1, np.inf)
        self.count = sum(part.columns.stop - part.columns.start for part in observations.parts if part.is_measurement)
        self.sizes, self.deviations = np.zeros((slots, len(SIZES))), np.zeros(self.count)
        self.offsets = np.ones((slots, self.count))
        self.history = np.zeros((int(max(SIZES["delay"])) + 1, slots, self.count))
        """The true measurements, newest first."""

    def actuate(self, actions: np.ndarray) -> np.ndarray:
        """The gain multiplies continuous actions in the environment's own units."""
        actions, asked = actions.copy(), actions[:, : len(self.origin)].clip(-self.bounds, self.bounds)
        actions[:, : len(self.origin)] = asked + self.sizes[:, GAIN, None] * (asked - self.origin)
        return actions

    def _read(self, observations: np.ndarray, history: np.ndarray) -> np.ndarray:
        sizes, sensed = self.sizes, observations.copy()
        errors = sizes[:, OFFSET, None] * self.offsets + sizes[:, NOISE, None] * self.random.normal(
            size=self.offsets.shape
        )
        sensed[:, : self.count] = history[sizes[:, DELAY].astype(int), np.arange(len(sizes))] + self.deviations * errors
        return sensed

    def _history_with(self, observations: np.ndarray) -> np.ndarray:
        return np.concatenate([observations[None, :, : self.count], self.history[:-1]])

    def sense(self, observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Call once for each step. `starts` are the slots whose episode begins with these."""
        self.history = self._history_with(observations)
        self.history[:, starts] = self.history[0, starts]
        return self._read(observations, self.history)


class RandomFaults(Faults):
    """Each episode draws its own.

    Half of the delays are the actuator's. A late sensor repeats its first reading, which a policy would rely on.
    """

    def __init__(self, observations: ObservationCodec, actions: ActionCodec, slots: int, seed: Any) -> None:
        super().__init__(observations, actions, slots, seed)
        self.acts_late, self.last_actions = np.zeros(slots, bool), np.full((slots, len(self.origin)), np.nan)

    def actuate(self, actions: np.ndarray) -> np.ndarray:
        actions = super().actuate(actions)
        continuous, before = actions[:, : len(self.origin)], self.last_actions
        self.last_actions = continuous.copy()
        np.copyto(continuous, before, where=self.acts_late[:, None] & ~np.isnan(before))
        return actions

    def sense(self, observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
        if count := np.count_nonzero(starts):
            sizes = self.random.uniform(-LARGEST, LARGEST, (count, len(SIZES)))
            sizes[:, DELAY] = np.ceil(np.abs(sizes[:, DELAY]))
            sizes *= self.random.random(sizes.shape) < CHANCES
            self.acts_late[starts] = self.random.random(count) < sizes[:, DELAY] / 2 * bool(len(self.origin))
            sizes[self.acts_late[starts], DELAY] = 0
            self.sizes[starts], self.last_actions[starts] = sizes, np.nan
            self.offsets[starts] = self.random.uniform(-1, 1, (count, self.count))
        return super().sense(observations, starts)

    def sense_step(self, step: Step) -> Step:
        ended, finals = step.terminated | step.truncated, step.final_observations
        if ended.any():
            finals = self._read(finals, self._history_with(finals))
        return step._replace(observations=self.sense(step.observations, ended), final_observations=finals)


class FaultyEnv:
    """One Gymnasium environment with one fault. Its noise follows from the episode's seed, so episodes stay paired."""

    def __init__(self, env: Any, codec: ObservationCodec, kind: str, size: float, deviations: np.ndarray) -> None:
        self.env, self.codec, self.actions, self.kind = env, codec, ActionCodec(env.action_space), kind
        self.faults = Faults(codec, self.actions, 1, 0)
        self.faults.sizes[0, list(SIZES).index(kind)], self.faults.deviations = size, deviations[: self.faults.count]

    def _sensed(self, observation: Any, start: bool) -> Any:
        if self.kind == "gain":
            return observation
        sensed = self.faults.sense(self.codec.encode([observation]), np.array([start]))[0]
        for part in (part for part in self.codec.parts if part.is_measurement):
            values = sensed[part.columns].reshape(part.leaf.shape or ())
            whole = np.dtype(part.leaf.dtype).kind != "f"
            values = (values.round().clip(part.leaf.low, part.leaf.high) if whole else values).astype(part.leaf.dtype)  # type: ignore[union-attr]
            observation = _replaced(observation, part.route, values)
        return observation

    def reset(self, *, seed: int | None = None) -> Any:
        self.faults.random = np.random.default_rng([seed or 0, 4])
        observation, info = self.env.reset(seed=seed)
        return self._sensed(observation, start=True), info

    def step(self, action: Any) -> Any:
        if self.kind == "gain":
            (action,) = self.actions.decode(self.faults.actuate(self.actions.encode(action)))
        observation, *rest = self.env.step(action)
        return self._sensed(observation, start=False), *rest

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


def _replaced(whole: Any, route: tuple[Any, ...], part: Any) -> Any:
    if not route:
        return part
    changed = list(whole) if isinstance(whole, tuple) else copy.copy(whole)
    changed[route[0]] = _replaced(whole[route[0]], route[1:], part)
    return tuple(changed) if isinstance(whole, tuple) else changed
