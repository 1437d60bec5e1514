"""Short experiments that show whether an environment's copies are independent, and whether it obeys its seed."""

import itertools
import math
import operator
import pickle
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from hogwild.envs.batch import BatchEnv, Step

PROBE_SECONDS = 0.25
LONG_PLAY_SECONDS = 1.5
LENGTH_SECONDS = 8.0
SHORT_PLAY_STEPS = 16
PLAY_STEPS = 50
LONG_PLAY_STEPS = 2000
# Some physics engines now and then replay a seed inexactly, so one difference proves nothing.
SEEDING_TRIALS = 5
MAX_OBJECTS_SEARCHED = 2000
FEW_COPIES_REMEDY = "If only so many copies can be open at once, as with a rig or a licence, pass --max-instances N."
ONE_COPY_REMEDY = (
    f"Use --num-envs 1, which opens one copy in each process, and raise --workers for speed. {FEW_COPIES_REMEDY}"
)


class Played(NamedTuple):
    before: np.ndarray
    """The observations that the actions answered."""
    step: Step


def random_play(
    envs: BatchEnv, seed: int = 0, seconds: float = math.inf, copy: int = 0, change: Callable[[Any], Any] = np.asarray
) -> Iterator[Played]:
    """Of one copy, or of a whole batch. The episodes' seeds count on from `seed`. The actions are always the same."""
    draws = np.random.default_rng(copy)
    deadline = time.monotonic() + seconds
    active = np.arange(envs.copies) == copy if envs.can_pause else None
    over = True
    for count in itertools.count():
        if count > 2 and time.monotonic() > deadline:
            return
        before = envs.reset([copy], [seed + count]) if over else envs.observations
        yield Played(before, step := envs.step(change(envs.random_actions(draws)), active))
        over = step.over[copy] and envs.can_pause


def trace(play: Iterable[Played], steps: int, rows: int | None = None) -> list[int]:
    """A digest of each of the first steps, in the first `rows` slots."""
    arrays = ((before, step.observations, step.rewards) for before, step in itertools.islice(play, steps))
    return [hash(b"".join(array[:rows].tobytes() for array in each)) for each in arrays]


def alike(first: list[int], second: list[int]) -> bool:
    """As far as both go."""
    return all(map(operator.eq, first, second))


def _one_episode(play: Iterable[Played]) -> Iterator[Played]:
    for played in play:
        yield played
        if played.step.over[0]:
            return


def share_state(envs: BatchEnv, seed_globals: Callable[[int], None]) -> bool:
    """Whether playing the second copy changes what happens in the first. Global random generators do not count."""

    def play(disturbed: bool) -> Iterator[Played]:
        own = random_play(envs, 0, PROBE_SECONDS)
        other = random_play(envs, 1, copy=1)
        for count in itertools.count():
            seed_globals(count)
            played = next(own, None)
            if not played:
                return
            yield played
            if disturbed:
                next(other)

    if envs.copies < 2 or not envs.can_pause:
        return False
    # An uneven order, so that an environment that is merely unrepeatable is not blamed.
    alone = trace(play(False), SHORT_PLAY_STEPS, len(envs.agents))
    order = (True, False, False, True, True, False, True)
    return all(alike(trace(play(disturbed), len(alone), len(envs.agents)), alone) != disturbed for disturbed in order)


def seconds_per_step(envs: BatchEnv) -> float:
    """The median of a few, since any one may be held up."""
    times = [time.monotonic() for _ in itertools.islice(random_play(envs, 0, PROBE_SECONDS), SHORT_PLAY_STEPS)]
    return float(np.median(np.diff(times)))


def _generators(envs: BatchEnv) -> list[Any]:
    """The random generators that the environment holds."""
    found = []
    queue = deque([envs.first])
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
    torch = sys.modules.get("torch")  # importing it would treble the time of the checks
    return pickle.dumps((random.getstate(), np.random.get_state(), torch and torch.get_rng_state().tolist()))


def is_deterministic(envs: BatchEnv) -> bool:
    """Whether an episode of random play draws no random number, and goes the same way on any seed."""
    before = _global_states()
    traces = []
    for seed in range(2):
        traces.append(trace(_one_episode(random_play(envs, seed, PROBE_SECONDS)), PLAY_STEPS))
        if {*map(_state, _generators(envs))} - {_state(np.random.default_rng(seed))}:
            return False
    return alike(*traces) and _global_states() == before


def ignores_seed(envs: BatchEnv) -> bool:
    """Whether episodes depend on more than their seed. If so, fresh copies may all replay the same luck."""

    def generators(seed: int) -> dict[Any, bytes]:
        envs.reset([0], [seed])
        return {generator: _state(generator) for generator in _generators(envs)}

    def repeats(seed: int) -> bool:
        return alike(*(trace(random_play(envs, seed, PROBE_SECONDS), PLAY_STEPS) for _ in range(2)))

    # A generator that no seed reaches may be drawn from only once a policy plays well.
    return bool(generators(0).items() & generators(1).items()) or not any(map(repeats, range(SEEDING_TRIALS)))


def is_zero_sum(envs: BatchEnv) -> bool:
    """Whether the agents' returns differ, and yet always add up to the same. Their mean then says nothing."""
    returns = [np.zeros(envs.slots)]
    for _, step in itertools.islice(random_play(envs, 0, LONG_PLAY_SECONDS), LONG_PLAY_STEPS):
        returns[-1] += step.rewards
        returns += [np.zeros(envs.slots)] if step.over[0] else []
    # The last episode is unfinished. Of only a few, the sums must be 0.
    sums = np.sum(returns, 1)[:-1] if len(returns) > 2 * SEEDING_TRIALS else np.append(np.sum(returns, 1), 0)
    return bool((size := np.ptp(returns, 1).max()) and np.ptp(sums) <= 1e-6 * size)


def episode_frames(envs: BatchEnv, least: float, most: float) -> int | None:
    """The frames of one episode of random play, if it ends within `most` frames and a few seconds.

    A simulator that could not get to `least` frames in that time is not kept waiting for.
    """
    began = time.monotonic()
    for length, (_, step) in enumerate(random_play(envs, 0, LENGTH_SECONDS), 1):
        if step.over[0]:
            return length
        if length >= most or time.monotonic() - began > max(PROBE_SECONDS, LENGTH_SECONDS * length / least):
            break
    return None


def replay_one_stream(envs: BatchEnv) -> bool:
    """Whether a batch's copies are always alike although its episodes are not. A batch with no randomness is sound."""

    def as_the_first(actions: np.ndarray) -> np.ndarray:
        """Only for a copy that sees the same, since any other may have another mask."""
        return np.where((envs.observations == envs.observations[0]).all(1)[:, None], actions[0], actions)

    traces = []
    for seed in range(2):
        played = list(itertools.islice(random_play(envs, seed, PROBE_SECONDS, change=as_the_first), PLAY_STEPS))
        if envs.copies < 2 or any(np.ptp(np.nan_to_num(np.c_[seen, step.rewards]), 0).any() for seen, step in played):
            return False
        traces.append(trace(played, PLAY_STEPS, 1))
    return not alike(*traces)
