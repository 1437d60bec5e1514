"""Cuts training episodes short: a beginner's, which it would spend stuck, and those of copies that move in step."""

import math
from collections import deque

from hogwild.envs.batches.interface import Step
from hogwild.envs.multi_agent import MultiAgentEnv

FIRST_FRAMES = 25
# Limits are spread over this share either way, or all environments would be at the same stage of an episode.
SPREAD = 0.3
# A late reward is news if it lies outside the range of the early ones by this many times that range.
NEWS = 5
WATCHED_EPISODES = 30


class EarlyRestarts:
    """The first environment always plays whole episodes, so that there are some to report."""

    def __init__(
        self, envs: list[MultiAgentEnv], growth: float | None, staggers: bool = False, known_length: int | None = None
    ) -> None:
        """A run may be over before a long episode is, so with a `known_length` the first ones are staggered."""
        self.envs, self.growth, self.full_limit = envs, growth, envs[0].limit
        self.run_frames = 0
        """Those of the whole run, which the worker sets."""
        self.early_rewards, self.cuts = (math.inf, -math.inf), deque([True] * WATCHED_EPISODES, WATCHED_EPISODES)
        self.longest, self.staggers, self.common_length = 0, staggers, staggers * (known_length or 0)

    def put_to_trial(self, age: int, step: Step) -> None:
        """Cuts end for good once most episodes end without them, or once they are seen to hide something.

        The first environment took this step `age` frames into its episode.
        """
        self.cuts.extend(step.truncated[step.terminated | step.truncated])
        if sum(self.cuts) < WATCHED_EPISODES / 2:
            self.growth = None
        (low, high), reward = self.early_rewards, float(step.rewards[0])
        if age < self._limit(1):
            self.early_rewards = min(low, reward), max(high, reward)
        elif not low - NEWS * (high - low) <= reward <= high + NEWS * (high - low):
            self.growth = None

    def _limit(self, share: float) -> int:
        return math.ceil(share * (FIRST_FRAMES + (self.growth or 0) * self.run_frames))

    def note_endings(self) -> None:
        """Call before the restarts. Where all end together, a rollout shows only one stage of an episode."""
        together = self.staggers and not any(env.observations for env in self.envs)
        self.common_length = self.envs[0].length if together else 0
        self.staggers &= not together

    def begin(self, index: int) -> None:
        self.envs[index].limit = math.ceil(self.common_length * index / len(self.envs)) or self.full_limit
        if self.growth and index:
            limit = self._limit(1 - SPREAD + 2 * SPREAD * index / len(self.envs))
            self.envs[index].limit = min(limit, self.full_limit or limit)

    def was_cut(self, index: int) -> bool:
        env = self.envs[index]
        return env.hit_limit and env.limit != self.full_limit

    def is_whole(self, index: int) -> bool:
        """Whether an episode that has ended may be reported. A tight limit would leave only the short ones."""
        env = self.envs[index]
        if not index:
            self.longest = max(self.longest, env.length)
        return env.limit == self.full_limit or (0 < self.longest <= (env.limit or 0) and not env.hit_limit)
