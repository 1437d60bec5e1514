"""From raw transitions to rollouts that are ready to learn from: shaped, normalised and bootstrapped."""

import functools

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batch import BatchEnv
from hogwild.learning.collector import RawCollector
from hogwild.learning.engine import Engine
from hogwild.learning.novelty import Novelty
from hogwild.learning.reward_normalizer import RewardNormalizer
from hogwild.learning.rollout import Experience, Rollout
from hogwild.learning.self_play import seat_policy
from hogwild.learning.shaping import Shaping
from hogwild.nets.normalizer import Moments

Statistics = dict[str, dict[str, Moments]]


class Collector(RawCollector):
    def __init__(self, envs: BatchEnv, engines: dict[str, Engine], config: Config, seed: int) -> None:
        super().__init__(envs, engines, config, seed)
        seat_policy(envs, next(iter(self.writers.values())))
        self.shaping, weight = Shaping(config), config.agent.novelty
        self.novelties = {
            name: Novelty(writer.policy.observations, weight) for name, writer in self.writers.items() if weight
        }
        self.normalizers = {name: RewardNormalizer(config, len(writer.ended)) for name, writer in self.writers.items()}

    def keep(self, name: str, shaped: Rollout, spoilt: np.ndarray) -> None:
        """Sees each rollout while its rewards are in the environment's units."""

    def _shaped(self, statistics: Statistics, steps: int, randomly: bool) -> Experience:
        experience = self.record(statistics, steps, randomly)
        for name, raw in experience.rollouts.items():
            shaped = self.shaping.reshape(
                raw._replace(rewards=raw.rewards.astype(float)), self.writers[name].restarted[:steps]
            )
            self.keep(name, shaped, np.isinf(raw.rewards))
            rollout, returns = self.normalizers[name](shaped, np.isinf(raw.rewards), statistics[name]["returns"])
            if name in self.novelties:
                writer = self.writers[name]
                rollout.rewards[:] += self.novelties[name].bonus(writer.reached[:steps], writer.normalizer)
            experience.rollouts[name], experience.moments[name]["returns"] = rollout, returns
        return experience

    def collect(self, statistics: Statistics, random_steps: int = 0) -> Experience:
        """One rollout, valid until the next call. With `random_steps`, only statistics of that many random steps."""
        if random_steps:
            lengths = (min(self.num_steps, left) for left in range(random_steps, 0, -self.num_steps))
            return functools.reduce(
                Experience.totals_with, (self._shaped(statistics, n, True) for n in lengths), Experience()
            )
        experience = self._shaped(statistics, self.num_steps, False)
        for name, rollout in experience.rollouts.items():
            self.writers[name].bootstrap(rollout)
        return experience
