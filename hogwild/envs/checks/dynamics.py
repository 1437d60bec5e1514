"""What a short spell of random play shows of a control task. None of it depends on units."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

import numpy as np

from hogwild.envs.multi_agent import MultiAgentEnv, Outcome
from hogwild.envs.spaces import ActionCodec, ObservationCodec

SPELLS, SPELL_STEPS, LEAST_STEPS, MOST_SECONDS = 6, 100, 32, 3.0
# An observation this like the last says little that is new.
SMOOTH = 0.75
# In a short episode every decision counts.
LEAST_EPISODE_STEPS = 12
# Uniform actions have this share of the deviation that a new policy's noise has.
UNIFORM_NOISE, LEAST_NOISE = 0.77, 0.2
# A reward is steady if its mean is this many times its deviation.
STEADY = 3


@dataclass(frozen=True)
class Dynamics:
    smooth: bool = False
    """Most measurements correlate closely with their values a step before."""
    noise: float = 1.0
    """The share of the usual noise that costs half of what keeping still earns."""
    flat: bool = False
    """No episode failed, keeping still always earns the same, and nothing that was tried earns more."""
    spells: list[list["_Step"]] = field(default_factory=list, compare=False, repr=False)
    """The random play, if there was time for all of it."""
    wage: float | None = None
    """What keeping still earns in a step, if that is steady and above 0."""


class _Step(NamedTuple):
    before: np.ndarray
    after: np.ndarray
    reward: float
    ended: bool
    terminated: bool


def random_episode(env: MultiAgentEnv, observations: ObservationCodec, seed: int, size: float) -> Iterator[_Step]:
    ((agent, (_, action_space)),) = env.adapter.spaces.items()
    actions, random = ActionCodec(action_space), np.random.default_rng(seed)
    env.reset(seed)
    before = observations.encode([env.observations[agent]])[0]
    while env.observations:
        outcome: Outcome = env.step({agent: actions.decode(size * actions.sample(random, 1))[0]})[agent]
        after = observations.encode([outcome.observation])[0]
        yield _Step(before, after, outcome.reward, not env.observations, outcome.terminated)
        before = after


def _is_smooth(steps: list[_Step]) -> bool:
    before, after, _, ended, _ = map(np.array, zip(*steps, strict=True))
    spread, change = np.vstack([before, after]).var(0), np.square(after - before).mean(0)
    moving = change > 0
    if len(steps) < LEAST_EPISODE_STEPS * ended.sum() or not moving.any():
        return False
    return bool(np.median(1 - change[moving] / (2 * spread[moving])) >= SMOOTH)


def measure(env: MultiAgentEnv, observations: ObservationCodec) -> Dynamics:
    """An environment that also shows choices, such as a mode or a cue, never counts as smooth."""
    if len(env.adapter.spaces) > 1 or observations.mask:
        return Dynamics()
    deadline = time.monotonic() + MOST_SECONDS

    def play(seed: int, steps: int, size: float = 1) -> list[_Step]:
        episode = islice(random_episode(env, observations, seed, size), steps if time.monotonic() < deadline else 0)
        return list(takewhile(lambda _: time.monotonic() < deadline, episode))

    spells = [play(seed, SPELL_STEPS) for seed in range(SPELLS)]
    if len(steps := [step for spell in spells for step in spell]) < LEAST_STEPS:
        return Dynamics()
    smooth = observations.measured == observations.size and _is_smooth(steps)
    rewards, loud = [step.reward for step in play(0, SPELL_STEPS, 0)], np.mean([step.reward for step in steps])
    if time.monotonic() >= deadline:  # what was not seen to the end shows nothing
        return Dynamics(smooth)
    flat = min(rewards) == max(rewards) and not any(step.terminated or step.reward > rewards[0] for step in steps)
    wage = float(np.mean(rewards)) if np.mean(rewards) > STEADY * np.std(rewards) else None
    # If noise costs more than that wage, a beginner does best to end the episode.
    noise = UNIFORM_NOISE * math.sqrt(wage / 2 / (wage - loud)) if wage and 0 > loud > -math.inf else 1.0
    return Dynamics(smooth, max(round(noise, 2), LEAST_NOISE), flat, spells, wage)
