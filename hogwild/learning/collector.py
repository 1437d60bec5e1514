"""The one collector: steps a batch of environments with the current policies, and yields what is to be learnt from."""

import functools
import time
from collections.abc import Callable, Mapping

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.interface import BatchEnv, Step
from hogwild.envs.goals import goal_parts
from hogwild.learning.engines.plain import Engine
from hogwild.learning.exploration import Explorer
from hogwild.learning.outlier_finder import OutlierFinder
from hogwild.learning.rewards.failure_cost import FailureCost
from hogwild.learning.rewards.limit_penalty import CostUnit, NoiseCost, penalised
from hogwild.learning.rewards.novelty import Novelty
from hogwild.learning.rewards.rare import count_sizes
from hogwild.learning.rewards.scaling import RewardNormalizer
from hogwild.learning.rewards.shaping import RewardShaping
from hogwild.learning.rollout import Experience, Rollout
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.learning.self_play import seat_policy
from hogwild.nets.normalizer import Moments, reward_divisor

Statistics = dict[str, dict[str, Moments]]
Destination = Callable[[list[tuple[np.ndarray, np.ndarray, Step]], Rollout, np.ndarray], None]
"""Is given a policy's steps, their shaped rollout in the environment's units, and where its rewards were not finite."""


class Collector:
    """It is given a way to explore, and for each policy a place to put transitions. With none, it yields rollouts."""

    def __init__(
        self,
        envs: BatchEnv,
        engines: dict[str, Engine],
        config: Config,
        seed: int,
        explorer: type[Explorer] = Explorer,
        destinations: Mapping[str, Destination] | None = None,
    ) -> None:
        self.envs, self.num_steps, self.destinations = envs, config.collector.num_steps, destinations or {}
        self.limit_weights = np.zeros(config.limit_count)
        self.step_seconds = 0.0
        """The time spent in the environments."""
        self.writers = {
            name: RolloutWriter(engines[name], observations, config, seed + index, explorer)
            for index, (name, observations) in enumerate(envs.reset().items())
        }
        seat_policy(envs, next(iter(self.writers.values())))
        self.shaping, weight = RewardShaping(config), config.shaping.novelty
        on_trial = "shaping.novelty" in config.training.on_trial
        self.novelties = {
            name: Novelty(item.policy.observations, weight, on_trial) for name, item in self.writers.items() if weight
        }
        self.reward_sizes: np.ndarray | None = None
        self.outliers: dict[str, OutlierFinder] = {}
        self.failure_costs = {
            name: FailureCost(len(writer.ended), config.agent.gamma)
            for name, writer in self.writers.items()
            if config.env.detect_failures
        }
        self.normalizers, self.cost_units = {}, {name: CostUnit() for name in self.writers}
        self.noise_costs = {
            name: NoiseCost(writer, config.limits.smooth)
            for name, writer in self.writers.items()
            if config.limits.smooth and writer.policy.actions.continuous and name not in self.destinations
        }
        for name, writer in self.writers.items():
            relabelled = (
                name in self.destinations and config.replay.hindsight and goal_parts(writer.policy.observations)
            )
            self.normalizers[name] = RewardNormalizer(config, len(writer.ended), bool(relabelled))

    def watch_for_outliers(self, cells: np.ndarray) -> None:
        self.outliers = {name: OutlierFinder(writer, cells) for name, writer in self.writers.items()}

    def note_frames(self, frames: int) -> None:
        """Those of the whole run."""
        self.envs.note_frames(frames)
        for writer in self.writers.values():
            writer.explorer.frames = frames

    def collect(self, statistics: Statistics, random_steps: int = 0) -> Experience:
        """One rollout, valid until the next call. With `random_steps`, only statistics of that many random steps."""
        if random_steps:
            lengths = (min(self.num_steps, left) for left in range(random_steps, 0, -self.num_steps))
            pieces = (self._shaped(statistics, length, randomly=True) for length in lengths)
            return functools.reduce(Experience.totals_with, pieces, Experience())
        experience = self._shaped(statistics, self.num_steps, randomly=False)
        for name in experience.rollouts.keys() - self.destinations.keys():
            self.writers[name].bootstrap(experience.rollouts[name])
        return experience

    def record(self, statistics: Statistics, steps: int, randomly: bool = False) -> Experience:
        """Up to `num_steps` steps, exactly as the environments gave them. Valid until the next call."""
        writers, envs = self.writers.items(), self.envs
        frames, bad_rewards = envs.frames, envs.bad_rewards
        for name, writer in writers:
            writer.begin(statistics[name])
        for t in range(steps):
            actions = {name: writer.act_randomly() if randomly else writer.act(t) for name, writer in writers}
            began = time.perf_counter()
            results = envs.step(actions)
            self.step_seconds += time.perf_counter() - began
            for name, step in results.items():
                self.writers[name].record(t, step)
        experience = Experience(frames=envs.frames - frames, bad_rewards=envs.bad_rewards - bad_rewards)
        experience.endings, envs.endings = envs.endings, []
        for name, writer in writers:
            experience.rollouts[name], experience.moments[name] = writer.rollout.first(steps), writer.finish(steps)
            experience.episode_rewards[name], experience.timeouts[name] = writer.episode_rewards, writer.timeouts
            experience.episodes[name] = writer.episodes
            experience.bad_observations += writer.bad_observations
        return experience

    def keep(self, name: str, shaped: Rollout, spoilt: np.ndarray) -> None:
        """Sees each rollout while its rewards are in the environment's units."""
        if name in self.destinations:
            self.destinations[name](self.writers[name].steps, shaped, spoilt)

    def _shaped(self, statistics: Statistics, steps: int, randomly: bool) -> Experience:
        experience = self.record(statistics, steps, randomly)
        for name, raw in experience.rollouts.items():
            writer, spoilt = self.writers[name], np.isinf(raw.rewards)
            shaped = raw._replace(rewards=raw.rewards.astype(float))
            if self.reward_sizes is not None:
                # A rare gain is what novelty looks for, and it is soon no longer rare.
                count_sizes(self.reward_sizes, shaped.rewards[raw.valid & ~spoilt], losses_only=bool(self.novelties))
            if self.outliers:
                self.outliers[name].observe(writer, shaped)
            if self.failure_costs:
                shaped = self.failure_costs[name](shaped, writer.lengths[:steps])
            shaped = self.shaping.reshape(shaped, writer.restarted[:steps])
            self.keep(name, shaped, spoilt)
            rollout, returns = self.normalizers[name](shaped, spoilt, statistics[name]["returns"])
            if name in self.novelties:
                self.novelties[name].observe(writer.timeouts)
                self.novelties[name].notice(raw.rewards)
                rollout.rewards[:] += self.novelties[name].bonus(writer.reached[:steps], writer.normalizer)
            if len(self.limit_weights) and not randomly:
                share = self.cost_units[name].share(reward_divisor(statistics[name]["returns"], writer.config.env))
                costs = np.array([step.costs for *_, step in writer.steps])
                if name in self.noise_costs:
                    costs[..., -1] -= self.noise_costs[name](raw)
                rollout.rewards[:] = penalised(rollout.rewards, share * costs, self.limit_weights.copy())
            experience.rollouts[name], experience.moments[name]["returns"] = rollout, returns
        return experience
