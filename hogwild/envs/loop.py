"""Makes a simulator that owns its loop, and calls back for each decision, into an environment."""

import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hogwild.errors import UsageError

Simulate = Callable[[Callable[..., Any], int], Any]


class EpisodeAbandoned(BaseException):
    """Raised inside the simulator, so that its `finally` and `with` blocks run. `except Exception` lets it by."""


class _Episode:
    """One call of `simulate`, in a thread. The thread and its caller never run at the same time."""

    def __init__(self, simulate: Simulate, seed: int) -> None:
        self.actions, self.results, self.abandoned = queue.SimpleQueue[Any](), queue.SimpleQueue[Any](), False
        self.thread = threading.Thread(target=self._run, args=(simulate, seed), name="simulate", daemon=True)
        self.thread.start()

    def _controller(self, observation: Any, reward: float = 0.0, info: dict[str, Any] | None = None) -> Any:
        if not self.abandoned:
            self.results.put((observation, reward, False, False, info or {}))
            action = self.actions.get()
        if self.abandoned:
            raise EpisodeAbandoned
        return action

    def _run(self, simulate: Simulate, seed: int) -> None:
        try:
            last = simulate(self._controller, seed)
            if not (isinstance(last, tuple) and len(last) in (2, 3)):
                raise UsageError(f"simulate must return the last (observation, reward), and not {last!r:.100}.")
            self.results.put((*last[:2], True, False, last[2] if last[2:] else {}))
        except BaseException as error:
            self.results.put(error)

    def result(self) -> Any:
        """What a step returns, once the simulator has called back or returned."""
        try:
            result = self.results.get()
            if isinstance(result, BaseException):
                raise result
        except BaseException:
            self.unwind()
            raise
        if result[2]:
            self.unwind()
        return result

    def unwind(self) -> None:
        self.abandoned = True
        self.actions.put(None)
        if self.thread is not threading.current_thread():  # which the garbage collector may run in
            self.thread.join()


class LoopEnv(gym.Env):
    def __init__(self, simulate: Simulate, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.simulate, self.observation_space, self.action_space = simulate, observation_space, action_space
        self.episode: _Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self.episode = _Episode(self.simulate, int(self.np_random.integers(2**31)) if seed is None else seed)
        self.unwind = weakref.finalize(self, self.episode.unwind)
        observation, _, ended, _, info = self.episode.result()
        if ended:
            raise UsageError("simulate returned without calling the controller.")
        return observation, info

    def step(self, action: Any) -> Any:
        if not self.episode or self.episode.abandoned:
            raise gym.error.ResetNeeded("No episode is under way. Call reset first.")
        self.episode.actions.put(action)
        return self.episode.result()

    def close(self) -> None:
        if self.episode:
            self.unwind()
            self.episode = None


def from_loop(simulate: Simulate, observation_space: gym.Space, action_space: gym.Space) -> gym.Env:
    """`simulate(controller, seed)` runs one episode.

    It calls `controller(observation, reward)` for each action, and returns the last observation and reward.
    A dictionary after either pair becomes the step's `info`.
    """
    return LoopEnv(simulate, observation_space, action_space)
