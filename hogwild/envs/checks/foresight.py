"""Finds out how far ahead one must look to tell which way a teacher's actions should change."""

import time

import numpy as np

from hogwild.envs.batches.teaching import encode_labels
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.rules import Rule
from hogwild.envs.spaces import ObservationCodec

NUDGES, LEAST_NUDGES, MOST_SECONDS = 48, 24, 3.0
# One of an episode's first actions moves by this share of half its range, and what comes of it is followed.
NUDGE, FIRST_STEPS, FOLLOWED_STEPS = 0.1, 20, 80
# An effect that has not fallen to this share of its peak may still count later.
SETTLED = 0.25
# The cosine between the discounted effects and the whole ones. Near the best policy, the two are unrelated.
AGREEMENT = 0.72


def discount_suffices(env: MultiAgentEnv, rule: Rule, gamma: float) -> bool:
    """Plays pairs of episodes that differ only in the sign of one nudge. For one agent with continuous actions."""
    (agent,), random, deadline = env.adapter.spaces, np.random.default_rng(0), time.monotonic() + MOST_SECONDS
    observations = ObservationCodec(env.adapter.spaces[agent][0], False, 4)

    def play(seed: int, at: int, nudge: np.ndarray) -> np.ndarray:
        """For each step, the reward and then the observation. After the end, the last observation stands."""
        steps = np.zeros((at + FOLLOWED_STEPS, 1 + observations.size))
        env.reset(seed)
        rule.reset()
        for t in range(len(steps)):
            action = rule.act_in(env, agent)
            if t == at:
                action = rule.codec.decode(encode_labels(rule.codec, [action]) + nudge)[0]
            outcome = env.step({agent: action})[agent]
            steps[t, 0], steps[t:, 1:] = outcome.reward, observations.encode([outcome.observation])
            if not env.observations or time.monotonic() > deadline:
                break
        return steps

    effects: list[np.ndarray] = []
    for seed in range(NUDGES):
        at, nudge = int(random.integers(FIRST_STEPS)), NUDGE * random.choice([-1, 1], rule.codec.size)
        difference = play(seed, at, nudge) - play(seed, at, -nudge)
        if time.monotonic() > deadline or difference[:at].any():  # where a seed does not repeat, luck hides the effect
            break
        effects.append(difference[at:])
    if len(effects) < LEAST_NUDGES:
        return False
    rewards, sizes = np.array(effects)[..., 0], np.abs(effects).mean(0)[:, 1:]
    discounted, whole = rewards @ gamma ** np.arange(FOLLOWED_STEPS), rewards.sum(1)
    agree = discounted @ whole > AGREEMENT * np.linalg.norm(discounted) * np.linalg.norm(whole)
    return bool(agree and (sizes[-1] <= SETTLED * sizes.max(0)).all())
