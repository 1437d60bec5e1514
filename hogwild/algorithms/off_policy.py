"""The algorithms whose workers fill a replay buffer, from which one learner samples: SAC and DQN."""

from collections.abc import Callable, Collection

from hogwild.algorithms.base import Algorithm
from hogwild.config.schema import Config
from hogwild.envs.batches.interface import BatchEnv
from hogwild.envs.goals import GoalReward, goal_parts
from hogwild.envs.masks import attribute
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UsageError
from hogwild.learning.collector import Collector
from hogwild.learning.exploration import EpsilonGreedy, SquashedNoise
from hogwild.learning.off_policy.feeding import BufferFeeder
from hogwild.learning.off_policy.hindsight import Hindsight
from hogwild.learning.off_policy.transitions import TransitionSampler
from hogwild.shared import block
from hogwild.shared.job import Job
from hogwild.shared.replay_file import open_buffers, replay_layout, restore_buffers
from hogwild.shared.state import SharedState
from hogwild.shared.stores import ReplayStore
from hogwild.utils import Stream


class Replay(Algorithm):
    store: ReplayStore

    def __init__(self, job: Job, shared: SharedState, open_env: Callable[[], MultiAgentEnv]) -> None:
        super().__init__(job, shared, open_env)
        self.buffers = open_buffers(job.replay_path, job.specs, job.config)
        self.store.samplers = {name: self._sampler(name, open_env) for name in self.learners}

    def _sampler(self, name: str, open_env: Callable[[], MultiAgentEnv]) -> TransitionSampler:
        observations, hindsight = self.learners[name].policy.observations, None
        has_goals = self.config.replay.hindsight and goal_parts(observations)
        if has_goals and attribute(env := open_env().adapter.first, "compute_reward"):
            hindsight = Hindsight(observations, GoalReward(env), self.config)
        seed = self.job.seed(Stream.MINIBATCHES)
        sampler = TransitionSampler(self.buffers[name], observations.size, self.config, seed, hindsight)
        sampler.limit_weights = self.shared.cells.limit_weights
        if self.job.demos and self.job.demos.rewards is not None:
            logged = self.job.demos.buffer(self.learners[name].policy, self.config)
            sampler.demonstrations = TransitionSampler(logged, observations.size, self.config, seed + 1, None)
            sampler.demonstrations.limit_weights = sampler.limit_weights
        return sampler

    def start_collecting(self, envs: BatchEnv) -> None:
        explorer = SquashedNoise if self.config.algorithm.actions == "continuous" else EpsilonGreedy
        feeders = {name: BufferFeeder(buffer, self.job.index - 1) for name, buffer in self.buffers.items()}
        self.collector = Collector(envs, self.engines, self.config, self.job.seed(Stream.ACTIONS), explorer, feeders)

    @classmethod
    def check(cls, config: Config, action_kinds: Collection[str]) -> None:
        super().check(config, action_kinds)
        if config.network.recurrent:
            raise UsageError(f"{config.algo} replays single steps, so it has no LSTM. For memory, set env.frame_stack.")
        if config.cluster.address:
            raise UsageError(
                f"A run of {config.algo} needs one machine. Ray can spread a sweep, benchmark or study of them."
            )
        if config.algorithm.action_values and config.network.head != "squashed":
            raise UsageError(f"{config.algo} needs network.head=squashed, not {config.network.head}.")

    @classmethod
    def own_memory(cls, specs: dict[str, PolicySpec], config: Config) -> dict[str, int]:
        return {"replay.size": block.size_of(replay_layout(specs, config))}

    @classmethod
    def prepare(cls, job: Job, before: Config | None) -> str | None:
        return restore_buffers(job.replay_path, job.specs, job.config, before)
