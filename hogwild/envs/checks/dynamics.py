"""Whether a task's observations change slowly, as a little random play shows. That does not depend on units."""

import time

import numpy as np

from hogwild.envs.batch import BatchEnv
from hogwild.envs.checks.probes import LONG_PLAY_SECONDS, PLAY_STEPS, SEEDING_TRIALS, SHORT_PLAY_STEPS

# An observation that correlates this well with the last says little that is new.
SMOOTH = 0.75


def is_smooth(envs: BatchEnv) -> bool:
    """An environment that also shows choices, such as a mode or a cue, never counts as smooth."""
    if envs.slots > 1 or envs.codecs[0][0].measured < envs.codecs[0][0].size:
        return False
    deadline, pairs, endings = time.monotonic() + 2 * LONG_PLAY_SECONDS, [], 0
    for seed in range(SEEDING_TRIALS):
        random, seen, over = np.random.default_rng(seed), [envs.reset([0], [seed])[0]], False
        while not over and len(seen) <= 2 * PLAY_STEPS and time.monotonic() < deadline:
            step = envs.step(envs.random_actions(random))
            seen.append(step.observations[0])
            pairs.append(seen[-2:])
            over = step.over[0]
        endings += over
    if len(pairs) < SHORT_PLAY_STEPS * max(endings, 2):  # in a short episode every decision counts
        return False
    spread, change = np.var(pairs, (0, 1)), np.square(np.diff(pairs, axis=1)).mean((0, 1))
    moving = change > 0
    return bool(moving.any() and np.median(1 - change[moving] / (2 * spread[moving])) >= SMOOTH)
