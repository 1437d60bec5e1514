"""Whether a task's observations change slowly, as a little random play shows. That does not depend on units."""

import time

import numpy as np

from hogwild.envs.batch import BatchEnv

EPISODES, EPISODE_STEPS, LEAST_STEPS, MOST_SECONDS = 6, 100, 32, 3.0
# An observation that correlates this well with the last says little that is new.
SMOOTH = 0.75
# In a short episode every decision counts.
LEAST_EPISODE_STEPS = 12


def is_smooth(envs: BatchEnv) -> bool:
    """An environment that also shows choices, such as a mode or a cue, never counts as smooth."""
    if envs.slots > 1 or envs.codecs[0][0].measured < envs.codecs[0][0].size:
        return False
    deadline, pairs, endings = time.monotonic() + MOST_SECONDS, [], 0
    for seed in range(EPISODES):
        random, seen, over = np.random.default_rng(seed), [envs.reset([0], [seed])[0]], False
        while not over and len(seen) <= EPISODE_STEPS and time.monotonic() < deadline:
            step = envs.step(envs.random_actions(random))
            seen.append(step.observations[0])
            pairs.append(seen[-2:])
            over = step.over[0]
        endings += over
    if len(pairs) < max(LEAST_STEPS, LEAST_EPISODE_STEPS * endings):
        return False
    spread, change = np.var(pairs, (0, 1)), np.square(np.diff(pairs, axis=1)).mean((0, 1))
    moving = change > 0
    return bool(moving.any() and np.median(1 - change[moving] / (2 * spread[moving])) >= SMOOTH)
