"""Measures how little an environment changes in one step, and so whether its actions can be held for longer."""

import time
from collections.abc import Iterator

import numpy as np

from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces import ActionCodec, ObservationCodec

MOST_STEPS, LEAST_STEPS, MOST_SECONDS = 256, 32, 2.0
# An observation this like the last says little that is new.
SMOOTH = 0.75
# In a short episode every decision counts.
LEAST_EPISODE_STEPS = 12


def _random_steps(env: MultiAgentEnv, observations: ObservationCodec) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Each step's measurements before and after, and whether it ended an episode."""
    ((agent, (_, action_space)),) = env.adapter.spaces.items()
    actions, random = ActionCodec(action_space), np.random.default_rng(0)
    while True:
        env.reset(int(random.integers(2**31)))
        before = observations.encode([env.observations[agent]])[0, : observations.measured]
        while env.observations:
            outcome = env.step({agent: actions.decode(actions.sample(random, 1))[0]})[agent]
            after = observations.encode([outcome.observation])[0, : observations.measured]
            yield before, after, not env.observations
            before = after


def changes_slowly(env: MultiAgentEnv, observations: ObservationCodec) -> bool:
    """Whether, under random actions, most measurements correlate closely with their values a step before.

    Units do not matter. An environment that also shows choices, such as a mode or a cue, never counts as slow.
    """
    if len(env.adapter.spaces) > 1 or observations.measured < observations.size:
        return False
    steps, deadline = [], time.monotonic() + MOST_SECONDS
    for step in _random_steps(env, observations):
        steps.append(step)
        if len(steps) == MOST_STEPS or time.monotonic() > deadline:
            break
    before, after, ended = map(np.array, zip(*steps, strict=True))
    if len(steps) < max(LEAST_STEPS, LEAST_EPISODE_STEPS * ended.sum()):
        return False
    spread, change = np.vstack([before, after]).var(0), np.square(after - before).mean(0)
    moving = change > 0
    return bool(moving.any() and np.median(1 - change[moving] / (2 * spread[moving])) >= SMOOTH)
