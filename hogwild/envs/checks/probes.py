"""Short experiments that show whether an environment's copies are independent, and whether it obeys its seed."""

import contextlib
import hashlib
import itertools
import pickle
import random
import sys
import time
from collections import deque
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium import Space

from hogwild.envs.batch import BatchEnv

PROBE_SECONDS, LONG_PLAY_SECONDS, LENGTH_SECONDS = 0.25, 1.5, 8.0
SHORT_PLAY_STEPS, PLAY_STEPS, LONG_PLAY_STEPS = 16, 50, 2000
# Some physics engines now and then replay a seed inexactly, so one difference proves nothing.
SEEDING_TRIALS = 5
MAX_OBJECTS_SEARCHED = 2000
FEW_COPIES_REMEDY = "If only so many copies can be open at once, as with a rig or a licence, pass --max-instances N."
ONE_COPY_REMEDY = (
    f"Use --num-envs 1, which opens one copy in each process, and raise --workers for speed. {FEW_COPIES_REMEDY}"
)


def _random_play(envs: BatchEnv, seed: int, copy: int = 0) -> Iterator[bytes]:
    """Yields a digest of each reset and step of one copy. The actions and the episodes' seeds follow from `seed`."""
    draws, active = np.random.default_rng(seed), np.arange(envs.copies) == copy
    own = active.repeat(len(envs.agents))
    while True:
        yield hashlib.sha256(envs.reset([copy], [int(draws.integers(2**31))])[own]).digest()
        over = False
        while not over:
            step = envs.step(envs.random_actions(draws), active)
            over = step.over[copy]
            yield hashlib.sha256(step.observations[own]).digest() + step.rewards[own].tobytes()


def _briefly(play: Iterator[Any], steps: int) -> list[Any]:
    deadline, trace = time.monotonic() + PROBE_SECONDS, []
    for item in itertools.islice(play, steps):
        trace.append(item)
        if len(trace) > 2 and time.monotonic() > deadline:
            break
    return trace


@contextlib.contextmanager
def _global_generators_kept() -> Iterator[None]:
    torch = sys.modules.get("torch")  # importing it would treble the time of the checks
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    yield
    random.setstate(states[0])
    np.random.set_state(states[1])
    if torch:
        torch.set_rng_state(states[2])


def share_state(envs: BatchEnv) -> bool:
    """Whether playing the second copy changes what happens in the first. Global random generators do not count."""
    if envs.copies < 2 or not hasattr(envs, "opened"):
        return False

    def play(disturbed: bool, steps: int) -> list[bytes]:
        trace, other = [], _random_play(envs, 1, 1)
        with _global_generators_kept():
            for item in itertools.islice(_random_play(envs, 0), steps):
                trace.append(item)
                if disturbed:
                    with _global_generators_kept():
                        next(other)
        return trace

    with _global_generators_kept():
        alone = _briefly(_random_play(envs, 0), SHORT_PLAY_STEPS)
    # An uneven order, so that an environment that is merely unrepeatable is not blamed.
    order = (True, False, False, True, True, False, True)
    return all((play(disturbed, len(alone)) != alone) == disturbed for disturbed in order)


def seconds_per_step(envs: BatchEnv) -> float:
    """The median of a few, since any one may be held up."""
    play = _random_play(envs, 0)
    return float(np.median(np.diff(_briefly((time.monotonic() for _ in play), SHORT_PLAY_STEPS))))


def _generators(envs: BatchEnv) -> list[Any]:
    """The random generators that the environment holds."""
    found, queue = [], deque([envs.first])
    visited: set[int] = set()
    while queue and len(visited) < MAX_OBJECTS_SEARCHED:
        item = queue.popleft()
        if id(item) in visited or isinstance(item, type | ModuleType | Space):
            continue
        visited.add(id(item))
        if isinstance(item, np.random.Generator | np.random.RandomState) or type(item) is random.Random:
            found.append(item)
        else:
            queue.extend(getattr(item, "__dict__", {}).values())
    return found


def _state(generator: Any) -> bytes:
    return pickle.dumps(generator.bit_generator.state if isinstance(generator, np.random.Generator) else generator)


def _global_states() -> bytes:
    torch = sys.modules.get("torch")
    return pickle.dumps((random.getstate(), np.random.get_state(), torch and torch.get_rng_state().tolist()))


def is_deterministic(envs: BatchEnv) -> bool:
    """Whether random play draws no random number, and goes the same way on any seed."""
    traces: list[list[bytes]] = []
    before = _global_states()
    for seed in range(2):
        trace, over = [envs.reset([0], [seed]).tobytes()], False
        draws, unused = np.random.default_rng(0), _state(np.random.default_rng(seed))
        generators, deadline = _generators(envs), time.monotonic() + PROBE_SECONDS
        while all(_state(generator) == unused for generator in generators):
            enough = len(trace) == len(traces[0]) if traces else len(trace) > PLAY_STEPS or time.monotonic() > deadline
            if enough or over:
                traces.append(trace)
                break
            step = envs.step(envs.random_actions(draws))
            trace.append(step.rewards.tobytes() + step.observations.tobytes())
            over, generators = step.over[0], generators or _generators(envs)
        else:
            return False
    return traces[0] == traces[1] and _global_states() == before


def ignores_seed(envs: BatchEnv) -> bool:
    """Whether episodes depend on more than their seed. If so, fresh copies may all replay the same luck."""

    def generators(seed: int) -> dict[Any, bytes]:
        envs.reset([0], [seed])
        return {generator: _state(generator) for generator in _generators(envs)}

    # A generator that no seed reaches may be drawn from only once a policy plays well.
    if generators(0).items() & generators(1).items():
        return True
    for seed in range(SEEDING_TRIALS):
        trace = _briefly(_random_play(envs, seed), PLAY_STEPS)
        if trace == list(itertools.islice(_random_play(envs, seed), len(trace))):
            return False
    return True


def is_zero_sum(envs: BatchEnv) -> bool:
    """Whether the agents' returns differ, and yet always add up to the same. Their mean then says nothing."""
    draws, deadline = np.random.default_rng(0), time.monotonic() + LONG_PLAY_SECONDS
    returns: list[np.ndarray] = []
    while len(returns) < PLAY_STEPS and time.monotonic() < deadline:
        envs.reset([0], [len(returns)])
        returns.append(np.zeros(envs.slots))
        over = False
        while not over and (len(returns) == 1 or time.monotonic() < deadline) and envs.lengths[0] < LONG_PLAY_STEPS:
            step = envs.step(envs.random_actions(draws))
            returns[-1] += step.rewards
            over = step.over[0]
        if not over and returns[-1].sum():
            returns.pop()
    size = np.ptp(returns, 1).max(initial=0) if returns else 0
    sums = np.sum(returns, -1) if len(returns) > 2 * SEEDING_TRIALS else np.append(np.sum(returns, -1), 0)
    return bool(size and np.ptp(sums) <= 1e-6 * size)


def episode_frames(envs: BatchEnv, least: float, most: float) -> int | None:
    """The frames of one episode of random play, if it ends within `most` frames and a few seconds.

    A simulator that could not get to `least` frames in that time is not kept waiting for.
    """
    draws, began = np.random.default_rng(0), time.monotonic()
    envs.reset([0], [0])
    while not envs.step(envs.random_actions(draws)).over[0]:
        seconds, length = time.monotonic() - began, envs.lengths[0]
        too_slow = seconds > PROBE_SECONDS and seconds * least > LENGTH_SECONDS * length
        if length >= most or seconds > LENGTH_SECONDS or too_slow:
            return None
    return int(envs.lengths[0])


def replay_one_stream(envs: BatchEnv) -> bool:
    """Whether a batch's copies are always alike although its episodes are not. A batch with no randomness is sound."""

    def play(seed: int) -> bytes | None:
        draws, seen, deadline = np.random.default_rng(0), [], time.monotonic() + LONG_PLAY_SECONDS
        envs.reset([0], [seed])
        for _ in range(PLAY_STEPS):
            observations = envs.observations
            if not np.array_equal(observations[1:], observations[:-1], equal_nan=True):
                return None
            rewards = envs.step(envs.random_actions(draws)[[0] * envs.copies]).rewards
            if (rewards != rewards[0]).any() or time.monotonic() > deadline:
                return None
            seen += [observations[0].tobytes(), rewards.tobytes()]
        return b"".join(seen)

    first = play(0) if envs.copies > 1 else None
    return first is not None and play(1) not in (None, first)
