"""Makes a simulator that owns its loop, and calls back for each decision, into an environment."""

import functools
import queue
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from hogwild.errors import UsageError

Simulate = Callable[[Callable[..., Any], int], Any]


class EpisodeAbandoned(BaseException):
    """Raised inside the simulator, so that its `finally` and `with` blocks run. `except Exception` lets it by."""


def _hide_abandoned(report: Callable[[Any], object], unraisable: Any) -> None:
    if not issubclass(unraisable.exc_type, EpisodeAbandoned):
        report(unraisable)


# A callback from C cannot raise, so Python would print each such exception.
sys.unraisablehook = functools.partial(_hide_abandoned, sys.unraisablehook)


def _ending(last: Any) -> tuple[Any, ...]:
    """What `simulate` returned, as the result of a step."""
    if not (isinstance(last, tuple) and 2 <= len(last) <= 5):
        raise UsageError(f"simulate must return the last (observation, reward), and not {last!r:.100}.")
    terminated, truncated = last[2:4] if len(last) > 3 else (True, False)
    info = last[-1] if len(last) % 2 else {}
    if not (isinstance(info, dict) and (terminated or truncated)):
        raise UsageError("After the last observation and reward, simulate may return terminated, truncated and info.")
    return *last[:2], bool(terminated), bool(truncated), info


class _Episode:
    """One call of `simulate`, in a thread. The thread and its caller never run at the same time."""

    def __init__(self, simulate: Simulate, seed: int) -> None:
        self.actions = queue.SimpleQueue[Any]()
        self.results = queue.SimpleQueue[Any]()
        self.abandoned = False
        self.action = None
        self.was_told = False
        self.thread = threading.Thread(target=self._run, args=(simulate, seed), name="simulate", daemon=True)
        self.thread.start()

    def _controller(self, observation: Any, reward: float = 0.0, info: dict[str, Any] | None = None) -> Any:
        if not self.abandoned:
            self.results.put((observation, reward, False, False, info or {}))
            action = self.actions.get()
            self.action = self.action if self.abandoned else action
        # A simulator that swallows the exception is left to run to its end, with the last action.
        if self.abandoned and not (self.was_told and self.action is not None):
            self.was_told = True
            raise EpisodeAbandoned
        return self.action

    def _run(self, simulate: Simulate, seed: int) -> None:
        try:
            self.results.put(_ending(simulate(self._controller, seed)))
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
        if result[2] or result[3]:
            self.unwind()
        return result

    def unwind(self) -> None:
        self.abandoned = True
        self.actions.put(None)
        if self.thread is not threading.current_thread():  # which the garbage collector may run in
            self.thread.join()


class LoopEnv(gym.Env):
    def __init__(self, simulate: Simulate, observation_space: gym.Space, action_space: gym.Space) -> None:
        self.simulate = simulate
        self.observation_space = observation_space
        self.action_space = action_space
        self.episode: _Episode | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        self.episode = _Episode(self.simulate, int(self.np_random.integers(2**31)) if seed is None else seed)
        self.unwind = weakref.finalize(self, self.episode.unwind)
        observation, _, terminated, truncated, info = self.episode.result()
        if terminated or truncated:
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
    That ends the episode as terminated, unless `terminated` and `truncated` follow, as they do from a step.
    A dictionary at the end of either becomes the step's `info`.
    """
    return LoopEnv(simulate, observation_space, action_space)
