"""The one collector: steps a batch of environments with the current policies, and yields what is to be learnt from."""

import functools
import time
from collections.abc import Callable, Mapping

import numpy as np

from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.envs.batches.interface import BatchEnv, Step
from hogwild.learning.controls import Controls
from hogwild.learning.outlier_finder import OutlierFinder
from hogwild.learning.rewards.pipeline import TrainingRewards
from hogwild.learning.rollout import Experience, Rollout
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.learning.self_play import seat_policy
from hogwild.nets.normalizer import Moments

Statistics = dict[str, dict[str, Moments]]
Destination = Callable[[list[tuple[np.ndarray, np.ndarray, Step]], Rollout, np.ndarray], None]
"""Is given a policy's steps, their shaped rollout in the environment's units, and where its rewards were not finite."""


class Collector:
    """`destinations` are where each policy's transitions go. With none, it yields rollouts."""

    def __init__(
        self,
        envs: BatchEnv,
        engines: dict[str, Engine],
        config: Config,
        seed: int,
        controls: Controls,
        destinations: Mapping[str, Destination],
    ) -> None:
        self.envs, self.config, self.destinations = envs, config, destinations
        self.step_seconds = 0.0
        """The time spent in the environments."""
        envs.restart_after(controls.restart_frames)
        self.writers = {
            name: RolloutWriter(engines[name], observations, config, seed + index)
            for index, (name, observations) in enumerate(envs.reset().items())
        }
        first = next(iter(self.writers.values()))
        self.rewards = {name: TrainingRewards(writer, writer is first) for name, writer in self.writers.items()}
        self.outliers: dict[str, OutlierFinder] = {}
        seat_policy(envs, first)

    def go_on_with(self, envs: BatchEnv) -> None:
        """Other copies of the same environment, in new episodes."""
        self.envs = envs
        for name, observations in envs.reset().items():
            self.writers[name].start_over(observations)
        seat_policy(envs, next(iter(self.writers.values())))

    def watch_for_outliers(self, cells: np.ndarray, reward_sizes: np.ndarray) -> None:
        self.outliers = {name: OutlierFinder(writer, cells, reward_sizes) for name, writer in self.writers.items()}

    def collect(self, statistics: Statistics, controls: Controls, random_steps: int = 0) -> Experience:
        """One rollout, valid until the next call. With `random_steps`, only statistics of that many random steps."""
        steps = self.config.collector.num_steps
        self.envs.restart_after(controls.restart_frames)
        for writer in self.writers.values():
            writer.controls = writer.explorer.controls = controls
            writer.policy.actor.noise = controls.noise
        if random_steps:
            lengths = (min(steps, left) for left in range(random_steps, 0, -steps))
            pieces = (self._shaped(statistics, controls, length, randomly=True) for length in lengths)
            return functools.reduce(Experience.totals_with, pieces, Experience())
        experience = self._shaped(statistics, controls, steps, randomly=False)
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
            experience.episode_rewards[name] = writer.episode_rewards
            experience.bad_observations += writer.bad_observations
        return experience

    def _shaped(self, statistics: Statistics, controls: Controls, steps: int, randomly: bool) -> Experience:
        experience = self.record(statistics, steps, randomly)
        for name, raw in experience.rollouts.items():
            writer, rewards, returns = self.writers[name], self.rewards[name], statistics[name]["returns"]
            if self.outliers:
                self.outliers[name].observe(writer, raw)
            shaped = rewards.shaped(raw, controls)
            if self.destinations:
                self.destinations[name](writer.steps, shaped, np.isinf(raw.rewards))
            rollout, experience.moments[name]["returns"] = rewards.normalised(raw, shaped, returns, controls)
            if controls.limit_weights and not randomly:
                rollout = rewards.less_limit_costs(raw, rollout, returns, controls)
            experience.rollouts[name] = rollout
        return experience
