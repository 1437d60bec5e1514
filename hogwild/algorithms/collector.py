"""The one collector: steps a batch of environments with the current policies, and gives what is to be learnt from."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Algorithm, Controls, Rollout
from hogwild.config.schema import Config
from hogwild.envs.batch import Step
from hogwild.envs.spaces import LARGEST_VALUE
from hogwild.envs.wrappers import FrameSkip, TimeLimit
from hogwild.extension import Extension
from hogwild.nets.normalizer import FENCE, Normalizer, RewardScaler, Statistics, count_sizes
from hogwild.storage.score import SOUND_EPISODES

LONG_EPISODE_FRAMES = 1000
# Centred rewards follow this last share of the run, so that a beginner's huge costs fade.
REWARD_MEMORY = 0.1
# Longer episodes are too few to compare, so their steps are compared instead.
OUTLIER_STEPS = 500


@dataclass
class Steps:
    """One policy's rollout as the environments gave it. Arrays begin with [T, B]: steps, and slots."""

    algorithm: Algorithm
    normalizer: Normalizer
    statistics: Statistics
    observations: np.ndarray
    next_observations: list[np.ndarray]
    """Both are encoded, and not yet normalised. Where an episode ended, the next one is its last."""
    actions: np.ndarray
    outputs: np.ndarray
    rewards: np.ndarray
    spoilt: np.ndarray
    """Where the environment's reward was not finite."""
    starts: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    restarted: np.ndarray
    """Where training cut an episode that had time left."""
    valid: np.ndarray
    extras: dict[str, np.ndarray]


@dataclass
class Experience:
    """What one call of the collector gives. Dictionaries are keyed by policy."""

    frames: int = 0
    steps: dict[str, Steps] = field(default_factory=dict)
    rollouts: dict[str, Rollout] = field(default_factory=dict)
    moments: dict[str, Statistics] = field(default_factory=dict)
    returns: dict[str, list[float]] = field(default_factory=dict)
    """Those of the whole episodes that ended."""
    endings: list[dict[str, np.ndarray]] = field(default_factory=list)
    """Their lengths, and the numbers in their last `info`."""
    bad_observations: int = 0
    bad_rewards: int = 0


class OutlierWatch:
    """Looks for outcomes that lie FENCE interquartile ranges from those around them. It keeps them in a shared cell."""

    def __init__(self, cell: np.ndarray, of_steps: bool) -> None:
        self.cell = cell
        self.of_steps = of_steps
        self.block = np.zeros(0)

    def add(self, outcomes: np.ndarray) -> None:
        self.block = np.append(self.block, outcomes[np.abs(outcomes) < LARGEST_VALUE])
        count = len(self.block)
        if count < SOUND_EPISODES:
            return
        values = np.sort(self.block)
        self.block = np.zeros(0)
        median = values[count // 2]
        fence = FENCE * (values[3 * count // 4] - values[count // 4]) + 1e-6 * abs(median)
        low = values[0] if values[0] < median - fence else math.inf
        high = values[-1] if values[-1] > median + fence else -math.inf
        if self.of_steps:
            self.cell[2:] = np.maximum(self.cell[2:], (median - low, high - median))
        else:
            self.cell[:2] = min(self.cell[0], low), max(self.cell[1], high)


class Actor:
    """Acts for the slots of one policy, and turns their steps into a rollout."""

    def __init__(self, algorithm: Algorithm, count: int, config: Config, seed: int, relabelled: bool) -> None:
        self.algorithm = algorithm
        self.policy = algorithm.policy
        self.slots: Any = None
        self.config = config
        self.random = np.random.default_rng(seed)
        self.scaler = RewardScaler(config.env, count, relabelled)
        self.keeps_activations = config.algorithm.local_updates
        self.state = np.zeros((2, count, self.policy.state_size), np.float32)
        self.inputs = np.zeros((count, self.policy.input_size), np.float32)
        self.step_costs = np.zeros((2, count))
        """For each slot, the sum and the number of its recent rewards."""

    def begin(self, statistics: Statistics) -> None:
        self.statistics = statistics
        self.first_state = self.state
        self.normalizer = Normalizer(statistics["observations"], self.policy, self.config.env)
        self.decisions: list[tuple[np.ndarray, ...]] = []
        self.memories: list[tuple[np.ndarray, np.ndarray]] = []

    def act(self, observations: np.ndarray, starts: np.ndarray, randomly: bool) -> np.ndarray:
        """Returns actions in the environment's units."""
        policy = self.policy
        starts = starts[self.slots]
        seen = observations[self.slots, : policy.observations.size]
        earlier = self.inputs * ~starts[:, None] if starts.any() else self.inputs
        inputs = policy.with_frame(earlier, self.normalizer(seen))
        step = len(self.decisions) if self.keeps_activations and not randomly else None
        outputs, self.state = self.algorithm.engine.act(inputs, self.state, starts, step)
        if randomly:
            sample = actions = policy.random_actions(self.random, inputs)
        else:
            sample, actions = self.algorithm.explore(outputs, inputs, self.random)
        self.decisions.append((seen, inputs, outputs, sample, actions, starts))
        self.inputs = inputs.copy() if policy.recalled else inputs
        policy.recall(self.inputs, actions)
        if randomly:  # the statistics are not yet known, so nothing that was seen may be remembered
            self.inputs = 0 * self.inputs
            self.state = np.zeros_like(self.state)
        self.memories.append((self.inputs, self.state))
        return policy.actions.to_units(actions)

    def finish(self, results: dict[str, np.ndarray], steps: list[Step]) -> tuple[Steps, np.ndarray, np.ndarray]:
        """`results` are for all slots. Also returns the inputs, and the samples that the actions came from."""
        own = {name: values[:, self.slots] for name, values in results.items()}
        seen, inputs, outputs, samples, actions, starts = map(np.array, zip(*self.decisions, strict=True))
        following = [step.observations[self.slots, : seen.shape[2]] for step in steps]
        extras = {name: np.array([step.extras[name][self.slots] for step in steps]) for name in steps[0].extras}
        acted = own["acted"]
        rewards = own["rewards"]
        valid = acted & ~np.isnan(seen).any(2) if np.isnan(seen.sum()) else acted
        # A step that a slot sat out counts as an ending, so that nothing is carried across it.
        endings = own["terminated"] | ~acted, own["truncated"], own["restarted"]
        given = self.algorithm, self.normalizer, self.statistics, seen, following, actions, outputs
        return Steps(*given, rewards.copy(), np.isinf(rewards), starts, *endings, valid, extras), inputs, samples

    def charge_failures(self, steps: Steps, failed: np.ndarray, gamma: float) -> None:
        """A declared failure is learnt as its reward, and then the worst recent costs for ever. So it is no way out."""
        ordinary = steps.valid & ~steps.terminated & ~steps.spoilt
        self.step_costs *= gamma ** len(ordinary)
        self.step_costs += np.where(ordinary, steps.rewards, 0).sum(0), ordinary.sum(0)
        if failed.any():
            worst = np.divide(*self.step_costs[:, self.step_costs[1] > 0]).min(initial=0)
            steps.rewards += (failed & steps.terminated) * worst * gamma / max(1 - gamma, 1 / LONG_EPISODE_FRAMES)

    def bootstraps(self, steps: Steps) -> np.ndarray:
        """The value of what follows the rollout's last step, and each truncated one: a time limit is no true end."""
        wanted = steps.truncated.copy()
        wanted[-1] = ~steps.terminated[-1]
        values = np.zeros(wanted.shape, np.float32)
        for t in np.flatnonzero(wanted.any(1)):
            rows = wanted[t]
            inputs, state = self.memories[t]
            inputs = self.policy.with_frame(inputs[rows], self.normalizer(steps.next_observations[t][rows]))
            values[t, rows] = self.algorithm.engine.values(inputs, state[:, rows])
        return values


class Collector:
    """`destinations` are given each policy's steps, if it learns from a replay buffer and not from rollouts."""

    def __init__(
        self,
        actors: dict[str, Actor],
        extensions: Sequence[Extension],
        destinations: dict[str, Callable[[Steps], None]],
    ) -> None:
        self.actors = actors
        self.extensions = extensions
        self.destinations = destinations
        self.config = config = next(iter(actors.values())).config
        self.env_seconds = 0.0
        self.watches: dict[str, tuple[OutlierWatch, OutlierWatch]] = {}
        """For "rewards" and some extras: one for the totals of episodes, and one for the steps of long episodes."""
        self.reward_sizes: np.ndarray | None = None
        self.spares_timely_endings = config.algorithm.local_updates
        self.least_memory = config.rollout_frames if config.centres_rewards else LARGEST_VALUE
        self.common_length: int | None = None
        """The steps that every episode so far has lasted, or 0 if they differ."""

    def start(self, limited: TimeLimit, seeds: list[int]) -> None:
        """Begins new episodes in all of these environments."""
        envs: Any = limited
        for extension in self.extensions:
            envs = extension.wrap_training(envs)
        self.envs = FrameSkip(envs, self.config.env.frame_skip) if self.config.env.frame_skip > 1 else envs
        self.most_frames = limited.most_frames
        self.full_length = limited.most_frames[0]
        self.staggers = self.config.collector.stagger and envs.can_pause
        if self.staggers and self.config.facts.episode_frames:
            self._stagger(self.config.facts.episode_frames)
        self.observations = self.envs.reset(list(range(envs.copies)), seeds)
        self.actions = envs.blank_actions()
        self.starts = np.ones(envs.slots, bool)
        self.totals: Any = 0

    def _stagger(self, frames: int) -> None:
        """Puts copies that would all end together out of step, or a rollout would show only one stage of an episode."""
        copies = np.arange(1, len(self.most_frames))
        self.most_frames[copies] = np.ceil(copies * frames / len(self.most_frames))

    def collect(self, statistics: dict[str, Statistics], controls: Controls, count: int, randomly: bool) -> Experience:
        """`count` steps in each slot."""
        envs = self.envs
        experience = Experience()
        frames = envs.frames
        bad_rewards = envs.bad_rewards
        for name, actor in self.actors.items():
            actor.begin(statistics[name])

        steps: list[Step] = []
        restarted, whole, failed = np.zeros((3, count, len(self.starts)), bool)
        for t in range(count):
            for actor in self.actors.values():
                actions = actor.act(self.observations, self.starts, randomly)
                self.actions[actor.slots, : actions.shape[1]] = actions
            began = time.perf_counter()
            steps.append(step := envs.step(self.actions))
            self.observations = step.observations
            self.starts = step.terminated | step.truncated | ~step.acted
            if self.starts.any():
                restarted[t], whole[t] = self._end_episodes(step, experience)
                failed[t] = step.failed
            self.env_seconds += time.perf_counter() - began

        names = "rewards", "terminated", "truncated", "acted"
        results = {name: np.array([getattr(step, name) for step in steps]) for name in names}
        results |= {"restarted": restarted, "whole": whole, "failed": failed}
        self._add_up_episodes(results, steps, controls)
        for name, actor in self.actors.items():
            self._finish(name, actor, results, steps, controls, experience)
        experience.frames = envs.frames - frames
        experience.bad_rewards = envs.bad_rewards - bad_rewards
        return experience

    def _end_episodes(self, step: Step, experience: Experience) -> tuple[np.ndarray, np.ndarray]:
        """Resets the copies that are over. Returns which slots were restarted early, and which may be reported."""
        envs = self.envs
        agents = len(self.starts) // len(step.over)
        # Under a tight limit only the short episodes would end by themselves, and those are no fair sample.
        whole = self.most_frames == self.full_length
        restarted = ~whole & step.cut
        if len(reported := np.flatnonzero(step.over & whole)):
            numbers = {f"info/{key}": values for key, values in envs.numbers(reported).items()}
            experience.endings.append(numbers | {"episode_length": envs.lengths[reported]})
        self.most_frames[step.over] = self.full_length
        if self.staggers and step.over.all():
            self.staggers = False
            self._stagger(envs.lengths[0])
        if step.over.any():
            self.observations = envs.reset(np.flatnonzero(step.over).tolist())
        return restarted.repeat(agents), whole.repeat(agents)

    def _add_up_episodes(self, results: dict[str, np.ndarray], steps: list[Step], controls: Controls) -> None:
        """Adds each slot's `ages` and `returns` so far to the results, and looks for outliers."""
        ended = results["terminated"] | results["truncated"]
        acted = results["acted"]
        series = {"ages": acted, "rewards": results["rewards"]}
        series |= {name: np.array([step.extras[name] for step in steps]) for name in self.watches.keys() - series}
        values = np.stack(list(series.values()), 1)
        totals = np.empty_like(values)
        total = self.totals
        for t in range(len(values)):
            totals[t] = total = total + values[t]
            total = np.where(ended[t], 0, total)
        self.totals = total
        results["ages"] = totals[:, 0]
        results["returns"] = totals[:, 1]

        if len(lengths := results["ages"][ended & ~results["restarted"]]):
            expected = int(lengths[0]) if self.common_length is None else self.common_length
            self.common_length = expected if (lengths == expected).all() else 0
        for index, name in enumerate(series if controls.watches_outliers else ()):
            if name in self.watches:
                self.watches[name][0].add(totals[:, index][ended & results["whole"]])
                self.watches[name][1].add(values[:, index][acted & (results["ages"] > OUTLIER_STEPS)])
        if self.reward_sizes is not None and controls.watches_outliers:
            count_sizes(self.reward_sizes, results["rewards"][acted & np.isfinite(results["rewards"])])

    def _finish(
        self,
        name: str,
        actor: Actor,
        results: dict[str, np.ndarray],
        raw_steps: list[Step],
        controls: Controls,
        experience: Experience,
    ) -> None:
        """From one policy's raw steps to its rollout, in the order of the changes to its rewards."""
        steps, inputs, samples = actor.finish(results, raw_steps)
        own = {key: results[key][:, actor.slots] for key in ("acted", "whole", "failed", "ages", "returns")}
        experience.returns[name] = own["returns"][
            own["acted"] & own["whole"] & (steps.terminated | steps.truncated)
        ].tolist()
        experience.bad_observations += int((own["acted"] & ~steps.valid).sum())

        actor.charge_failures(steps, own["failed"], controls.gamma)
        for extension in self.extensions:
            extension.change_rewards(steps)
        if self.destinations:
            self.destinations[name](steps)
        on_time = (own["ages"] == self.common_length) & self.spares_timely_endings
        memory = max(REWARD_MEMORY * controls.frames, self.least_memory) / self.config.env.frame_skip
        memory = controls.statistics_memory if controls.rare_size else min(memory, controls.statistics_memory)
        experience.moments[name] = {
            "observations": actor.statistics["observations"].of(
                steps.observations[steps.valid], controls.statistics_memory
            ),
            "returns": actor.scaler(steps, on_time, actor.statistics["returns"], controls.gamma, memory),
        }
        experience.steps[name] = steps
        if not self.destinations:
            for extension in self.extensions:
                extension.change_scaled_rewards(steps)
            rewards = steps.rewards.astype(np.float32)
            ends = steps.starts, steps.terminated, steps.truncated, steps.valid
            arrays = inputs, samples.astype(np.float32), steps.outputs, rewards, actor.bootstraps(steps)
            experience.rollouts[name] = Rollout(*arrays, *ends, actor.first_state)
