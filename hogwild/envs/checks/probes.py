"""Short experiments that show whether an environment's copies are independent, and whether it obeys its seed."""

import contextlib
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

from hogwild.envs.adapters import Copies
from hogwild.envs.batches.simulator import Simulator
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces import leaves, pick

PROBE_SECONDS, LENGTH_SECONDS = 0.25, 8.0
SHARING_STEPS, SEEDING_STEPS, TIMED_STEPS, DRAWN_ACTIONS = 16, 50, 10, 97
# Some physics engines now and then replay a seed inexactly, so one difference proves nothing.
SEEDING_TRIALS = 5
MAX_OBJECTS_SEARCHED = 2000
FEW_COPIES_REMEDY = "If only so many copies can be open at once, as with a rig or a licence, pass --max-instances N."
ONE_COPY_REMEDY = (
    f"Use --num-envs 1, which opens one copy in each process, and raise --workers for speed. {FEW_COPIES_REMEDY}"
)


def _random_play(env: MultiAgentEnv, seed: int) -> Iterator[bytes]:
    """Yields a digest of each reset and step. The actions and the episodes' seeds follow from `seed` alone."""
    draws = np.random.default_rng(seed)

    def seen(rewards: list[float]) -> bytes:
        return env.digest() + repr(rewards).encode()

    bad_rewards = env.bad_rewards
    while True:
        env.reset(int(draws.integers(2**31)))
        yield seen([])
        while env.observations:
            outcomes, env.bad_rewards = env.step(env.random_actions(draws)), bad_rewards
            yield seen([outcome.reward for outcome in outcomes.values()])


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


def share_state(first: MultiAgentEnv, second: MultiAgentEnv) -> bool:
    """Whether playing the second copy changes what happens in the first. Global random generators do not count."""

    def play(disturbed: bool, steps: int) -> list[bytes]:
        trace, other = [], _random_play(second, 1)
        with _global_generators_kept():
            for item in itertools.islice(_random_play(first, 0), steps):
                trace.append(item)
                if disturbed:
                    with _global_generators_kept():
                        next(other)
        return trace

    with _global_generators_kept():
        alone = _briefly(_random_play(first, 0), SHARING_STEPS)
    # An uneven order, so that an environment that is merely unrepeatable is not blamed.
    order = (True, False, False, True, True, False, True)
    return all((play(disturbed, len(alone)) != alone) == disturbed for disturbed in order)


def seconds_per_step(env: MultiAgentEnv) -> float:
    """The median of a few, since any one may be held up."""
    play = _random_play(env, 0)
    return float(np.median(np.diff(_briefly((time.monotonic() for _ in play), TIMED_STEPS))))


def _generators(env: MultiAgentEnv) -> list[Any]:
    """The random generators that the environment holds."""
    found, queue = [], deque([env.adapter.first])
    visited: set[int] = set()
    while queue and len(visited) < MAX_OBJECTS_SEARCHED:
        item = queue.popleft()
        if id(item) in visited or isinstance(item, type | ModuleType):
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


def is_deterministic(env: MultiAgentEnv) -> bool:
    """Whether random play draws no random number, and goes the same way on any seed."""
    traces: list[list[bytes]] = []
    before = _global_states()
    for seed in range(2):
        env.reset(seed)
        draws, unused, trace = np.random.default_rng(0), _state(np.random.default_rng(seed)), [env.digest()]
        generators, deadline = _generators(env), time.monotonic() + PROBE_SECONDS
        while all(_state(generator) == unused for generator in generators):
            over = len(trace) == len(traces[0]) if traces else len(trace) > SEEDING_STEPS or time.monotonic() > deadline
            if over or not env.observations:
                traces.append(trace)
                break
            trace.append(
                repr([item.reward for item in env.step(env.random_actions(draws)).values()]).encode() + env.digest()
            )
            generators = generators or _generators(env)
        else:
            return False
    return traces[0] == traces[1] and _global_states() == before


class SeedCheck:
    """Whether episodes depend on more than their seed. If so, fresh copies may all replay the same luck."""

    def __init__(self, env: MultiAgentEnv) -> None:
        self.env = env
        self.generators: dict[Any, bytes] | None = None

    def _replays_differ(self) -> bool:
        for seed in range(SEEDING_TRIALS):
            trace = _briefly(_random_play(self.env, seed), SEEDING_STEPS)
            if trace == list(itertools.islice(_random_play(self.env, seed), len(trace))):
                return False
        return True

    def ignores_seed(self) -> bool:
        """Ask again after more play: a generator of the environment's own may be drawn from only now and then."""
        self.env.reset(0)
        now = {generator: _state(generator) for generator in _generators(self.env)}
        if self.generators is None:
            self.generators = now
            return self._replays_differ()
        # One that a reset makes anew carries nothing from episode to episode.
        return any(now.get(key, state) != state for key, state in self.generators.items())


def episode_frames(env: MultiAgentEnv, least: float, most: float) -> int | None:
    """The frames of one episode of random play, if it ends within `most` frames and a few seconds.

    A simulator that could not get to `least` frames in that time is not kept waiting for.
    """
    draws, began = np.random.default_rng(0), time.monotonic()
    env.frame_skip, env.limit = 1, None
    drawn: deque[dict[str, Any]] = deque(maxlen=DRAWN_ACTIONS)
    reusable = isinstance(env.adapter, Copies) and len(env.adapter.envs) == 1
    env.reset(0)
    while env.observations:
        seconds = time.monotonic() - began
        too_slow = seconds > PROBE_SECONDS and seconds * least > LENGTH_SECONDS * env.length
        if env.length >= most or seconds > LENGTH_SECONDS or too_slow:
            return None
        # Drawing actions would cost more than a quick simulator does, so a few are used in turn where they can be.
        if len(drawn) < DRAWN_ACTIONS or not reusable:
            drawn.append(env.random_actions(draws))
        else:
            drawn.rotate()
        env.step(drawn[-1])
    return env.length


def replay_one_stream(simulator: Simulator, steps: int = SEEDING_STEPS) -> bool:
    """Whether a batch's copies are always alike although its episodes are not. A batch with no randomness is sound."""

    def play(seed: int) -> bytes | None:
        draws, seen, deadline = np.random.default_rng(0), [], time.monotonic() + 4 * PROBE_SECONDS
        observations = simulator.reset(seed)
        for _ in range(steps):
            leaf_values = [np.asarray(pick(observations, route)) for route, _ in leaves(simulator.observation_space)]
            if not all(np.array_equal(values[1:], values[:-1], equal_nan=True) for values in leaf_values):
                return None
            seen += [values[0].tobytes() for values in leaf_values]
            step = simulator.step(simulator.random_actions(draws, 1).repeat(simulator.size, 0))
            if (step.rewards != step.rewards[0]).any() or time.monotonic() > deadline:
                return None
            observations = step.observations
            seen.append(step.rewards.tobytes())
        return b"".join(seen)

    first = play(0) if simulator.size > 1 else None
    return first is not None and play(1) not in (None, first)
