"""Acts for the slots of one policy, without gradients, and writes their rollout."""

import copy

import numpy as np

from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.envs.batches.interface import Step
from hogwild.envs.faults import RandomFaults
from hogwild.learning.exploration import EXPLORERS
from hogwild.learning.recurrent_state import RecurrentState, with_action
from hogwild.learning.rollout import Rollout, rollout_layout
from hogwild.nets.normalizer import Moments, Normalizer


class RolloutWriter:
    """The slots of one policy: acts for them, and writes their rollout."""

    def __init__(self, engine: Engine, observations: np.ndarray, config: Config, seed: int) -> None:
        self.engine, self.config = engine, config
        self.policy = policy = engine.policy
        self.learns = config.algorithm.local_updates
        """Whether the weights that act will learn from these steps, so that their activations are worth keeping."""
        steps, slots = config.collector.num_steps, len(observations)
        self.rollout = Rollout(**{name: np.zeros(*kind) for name, kind in rollout_layout(policy, steps, slots).items()})
        self.measurements = np.zeros((steps, slots, policy.observations.measured))
        self.reached = np.zeros((steps, slots, policy.observations.size if config.shaping.novelty else 0))
        """What each step led to, if anything needs it."""
        self.restarted, self.lengths = np.zeros((steps, slots), bool), np.zeros((steps, slots), int)
        self.failed, self.returns = np.zeros((steps, slots), bool), np.zeros((steps, slots))
        """Where an episode ended: whether training cut it, its steps, whether it was a failure, and its return."""
        self.memory = RecurrentState(policy, slots)
        self.random = np.random.default_rng(seed)
        self.explorer = EXPLORERS[config.algorithm.actions](policy, config, self.random)
        self.steps: list[tuple[np.ndarray, np.ndarray, Step]] = []
        """For each step, the observations, the actions that were taken and what came of them."""
        self.ended, self.totals = np.ones(slots, bool), np.zeros(slots)
        self.episode_rewards: list[float] = []
        self.clock, self.began = 0, np.zeros(slots, int)
        self.controls = self.explorer.controls
        self.timeouts: list[bool] = []
        self.endings: dict[int, tuple[np.ndarray, RecurrentState]] = {}
        """For each step at which an episode ended, the final observations and what the policy then remembered."""
        self.bad_observations = 0
        self.faults = RandomFaults(policy.observations, policy.actions, slots, [seed, 1]) if config.env.robust else None
        self.start_over(observations)

    def start_over(self, observations: np.ndarray) -> None:
        """In new episodes. Any that were under way are given up."""
        self.ended = np.ones_like(self.ended)
        self.observations = self.faults.sense(observations, self.ended) if self.faults else observations
        self.totals[:], self.began[:] = 0, self.clock
        self.memory.forget(np.flatnonzero(self.ended))

    def begin(self, statistics: dict[str, Moments]) -> None:
        self.normalizer = Normalizer(statistics["observations"], self.policy.observations.size, self.config.env)
        if self.faults and statistics["observations"].count:
            self.faults.deviations = np.sqrt(statistics["observations"].var[: self.faults.count])
        self.rollout.state[:] = self.memory.state
        self.steps = []
        self.episode_rewards, self.timeouts, self.endings, self.bad_observations = [], [], {}, 0

    def act(self, t: int) -> np.ndarray:
        memory, rollout = self.memory, self.rollout
        rollout.inputs[t] = memory.frames = memory.with_frame(self.normalizer(self.observations))
        outputs, memory.state = self.engine.act(memory.frames, memory.state, self.ended, t if self.learns else None)
        rollout.outputs[t] = outputs.cpu().numpy()
        rollout.actions[t], self.actions = self.explorer(outputs, self.observations)
        memory.frames = with_action(self.policy, memory.frames, self.actions)
        return self.faults.actuate(self.actions) if self.faults else self.actions

    def act_randomly(self) -> np.ndarray:
        self.actions = self.explorer.uniform(self.observations)
        return self.actions

    def record(self, t: int, step: Step) -> None:
        rollout, step = self.rollout, self.faults.sense_step(step) if self.faults else step
        self.steps.append((self.observations, self.actions, step))
        self.measurements[t] = self.observations[:, : self.measurements.shape[2]]
        rollout.starts[t], rollout.valid[t] = self.ended, step.acted
        rollout.rewards[t], rollout.terminated[t], rollout.truncated[t] = step.rewards, step.terminated, step.truncated
        if np.isnan(self.observations.sum()):
            damaged = np.isnan(self.observations).any(1)
            rollout.valid[t] &= ~damaged
            self.bad_observations += int(damaged.sum())
        self.totals += step.rewards
        self.clock += 1
        self.ended, self.restarted[t] = step.terminated | step.truncated, step.restarted
        if self.ended.any():
            self.endings[t] = step.final_observations, copy.copy(self.memory)
            self.lengths[t], self.failed[t], self.returns[t] = self.clock - self.began, step.failed, self.totals
            if np.isnan(step.final_observations.sum()):
                self.bad_observations += int(np.isnan(step.final_observations[self.ended]).any(1).sum())
            reported = self.ended & step.acted & step.whole
            self.episode_rewards += self.totals[reported].tolist()
            self.timeouts += step.truncated[reported].tolist()
            self.totals[self.ended], self.began[self.ended] = 0, self.clock
            self.memory.forget(np.flatnonzero(self.ended))
        self.observations = step.observations
        if self.reached.size and self.controls.novelty:
            self.reached[t] = np.where(self.ended[:, None], step.final_observations, step.observations)

    def finish(self, steps: int) -> dict[str, Moments]:
        """The moments of what the first `steps` steps saw."""
        seen, valid = self.measurements[:steps], self.rollout.valid[:steps]
        return {"observations": Moments.of(seen.reshape(valid.size, seen.shape[2]) if valid.all() else seen[valid])}

    def bootstrap(self, rollout: Rollout) -> None:
        """Fill in the value of what follows the rollout's last step, and each step that it calls truncated."""
        # A time limit is not a failure: the episode could have gone on, so its value is kept.
        wanted = [(t, rollout.truncated[t], *ending) for t, ending in self.endings.items()]
        for t, slots, observations, memory in (*wanted, (-1, ~self.ended, self.observations, self.memory)):
            if len(rows := np.flatnonzero(slots)):
                frames = memory.with_frame(self.normalizer(observations[rows]), rows)
                rollout.bootstraps[t, rows] = self.engine.values(frames, memory.state[:, rows])
