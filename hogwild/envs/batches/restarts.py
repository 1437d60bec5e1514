"""Cuts training episodes short: a beginner's, which it would spend stuck, and those of copies that move in step."""

import math

from hogwild.envs.multi_agent import MultiAgentEnv

# Limits are spread over this share either way, or all environments would be at the same stage of an episode.
SPREAD = 0.3


class EarlyRestarts:
    """Every second environment plays whole episodes, so that no late reward is hidden, and there are some to report."""

    def __init__(self, envs: list[MultiAgentEnv], staggers: bool, known_length: int | None) -> None:
        """A run may be over before a long episode is, so with a `known_length` the first ones are staggered."""
        self.envs, self.full_limit = envs, envs[0].limit
        self.frames = 0.0
        """About how long the next episodes may be, or 0 for their whole length."""
        self.longest, self.staggers, self.common_length = 0, staggers, staggers * (known_length or 0)

    def note_endings(self) -> None:
        """Call before the restarts. Where all end together, a rollout shows only one stage of an episode."""
        together = self.staggers and not any(env.observations for env in self.envs)
        self.common_length = self.envs[0].length if together else 0
        self.staggers &= not together

    def begin(self, index: int) -> None:
        self.envs[index].limit = math.ceil(self.common_length * index / len(self.envs)) or self.full_limit
        if self.frames and index % 2:
            limit = math.ceil(self.frames * (1 - SPREAD + 2 * SPREAD * index / len(self.envs)))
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
