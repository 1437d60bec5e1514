"""Wrappers of a `BatchEnv`: the base of all, the time limit, and the frame skip."""

from typing import TYPE_CHECKING, Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step


class _Forwarding:
    def __init__(self, envs: BatchEnv) -> None:
        self.envs = envs

    def __getattr__(self, name: str) -> Any:
        return getattr(self.envs, name)


if TYPE_CHECKING:

    class Wrapper(_Forwarding, BatchEnv): ...

else:

    class Wrapper(_Forwarding):
        """Whatever a subclass does not define is that of the `envs` inside it."""


class TimeLimit(Wrapper):
    """Truncates each copy's episode after its own number of `most_frames`."""

    def __init__(self, envs: BatchEnv, frames: float) -> None:
        super().__init__(envs)
        self.most_frames = np.full(envs.copies, frames, float)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self.envs.step(actions, active)
        due = self.envs.lengths >= self.most_frames
        if not due.any():
            return step
        running = ~step.over if active is None else ~step.over & active
        due &= running
        if due.any() and not self.can_pause:  # its copies can only be reset together
            due = running
        step.cut = due
        step.over = step.over | due
        step.truncated = step.truncated | (due.repeat(len(self.agents)) & step.acted & ~step.terminated)
        return step


class FrameSkip(Wrapper):
    """Holds each action for several frames, and adds their rewards up. A copy stops early if its agents must choose."""

    def __init__(self, envs: BatchEnv, frames: int) -> None:
        super().__init__(envs)
        self.held_frames = frames
        self.masked = [(agent, *codecs) for agent, codecs in enumerate(envs.codecs) if codecs[0].mask]

    def _may_hold(self, step: Step, actions: np.ndarray) -> np.ndarray:
        """For each copy, whether the same agents play on, and their actions are still legal."""
        unchanged = step.acted == self.envs.playing
        for agent, seen, codec in self.masked:
            rows = slice(agent, None, len(self.agents))
            unchanged[rows] &= codec.allowed(actions[rows], step.observations[rows, seen.mask]) | ~step.acted[rows]
        return unchanged.reshape(len(step.over), -1).all(1) & ~step.over

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        step = self.envs.step(actions, active)
        for _ in range(self.held_frames - 1):
            holding = self._may_hold(step, actions)
            active = holding if active is None else active & holding
            if not active.any():
                break
            more = self.envs.step(actions, None if active.all() else active)
            step = Step(
                np.where(more.acted[:, None], more.observations, step.observations),
                step.rewards + more.rewards,
                step.terminated | more.terminated,
                step.truncated | more.truncated,
                step.acted,
                step.over | more.over,
                step.failed | more.failed,
                step.cut | more.cut,
                {name: self._joined(name, values, more) for name, values in step.extras.items()},
            )
        return step

    def _joined(self, name: str, values: np.ndarray, more: Step) -> np.ndarray:
        """An extra whose name begins with "first_" or "last_" is that frame's. Any other is the sum over the frames."""
        if name.startswith("first_"):
            return values
        later = more.extras[name] if name.startswith("last_") else values + more.extras[name]
        return np.where(more.acted, later.T, values.T).T
