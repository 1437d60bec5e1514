"""What the training loop, and the planning of a run, ask of an algorithm."""

from collections.abc import Callable, Collection
from typing import Any

from hogwild.algorithms.imitating import Imitation, imitating_ranks
from hogwild.config.algorithms import REGISTRY
from hogwild.config.schema import Config
from hogwild.envs.batches.interface import BatchEnv
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UsageError
from hogwild.learning.collector import Collector, Statistics
from hogwild.learning.imitation.schedule import Stage, stage_at
from hogwild.learning.learner import Metrics
from hogwild.learning.penalties import Penalties
from hogwild.learning.registry import LEARNERS
from hogwild.learning.rewards.shaping import RewardShaping
from hogwild.learning.rollout import Experience
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState
from hogwild.shared.stores import create_store


class Algorithm:
    """One worker's share of an algorithm. `open_env` gives a real environment, for one that must ask it something."""

    def __init__(self, job: Job, shared: SharedState, open_env: Callable[[], MultiAgentEnv]) -> None:
        self.job, self.config, self.shared = job, job.config, shared
        self.store, learner = create_store(shared, job.index, job.device), LEARNERS[job.config.algorithm.learner]
        self.engines = {name: replica.engine for name, replica in self.store.replicas.items()}
        self.shapings = {name: RewardShaping(self.config) for name in self.engines if self.store.learns}
        self.learners = {
            name: learner(self.store.replicas[name], self.config, Penalties(self.config, shaping.waiver.share))
            for name, shaping in self.shapings.items()
        }
        self.store.publishers += [learner.publish for learner in self.learners.values()]
        self.collector: Collector | None = None
        self.imitations: dict[str, Imitation] = {}

    @classmethod
    def check(cls, config: Config, action_kinds: Collection[str]) -> None:
        """Refuse, before the run, what this algorithm cannot do."""
        needed, on_gpu = (
            config.algorithm.actions,
            config.training.learner_gpu is not None or -1 not in config.training.gpu_ids,
        )
        if config.imitates and config.dedicated_learner and (config.algorithm.shared_batch or on_gpu):
            raise UsageError(
                "--teacher and --demos need workers that can change the weights, so with this algorithm they cannot be "
                "used with Ray, collector.overlap or a learner on a GPU. Imitate first, and go on with --load."
            )
        for kind in set(action_kinds) - {needed} if needed else ():
            others = ", ".join(name for name, other in REGISTRY.items() if other.actions in (None, kind))
            raise UsageError(f"{config.algo} needs {needed} actions, and these are {kind}. Use one of {others}.")

    @classmethod
    def own_memory(cls, specs: dict[str, PolicySpec], config: Config) -> dict[str, int]:
        """The bytes that it needs beyond networks and rollouts, by the setting that decides them."""
        return {}

    @classmethod
    def prepare(cls, job: Job, before: Config | None) -> str | None:
        """Ready its files in the run folder. `before` are the settings of the same task's last start. May warn."""
        return None

    def start_collecting(self, envs: BatchEnv) -> None:
        raise NotImplementedError

    def collect(self, statistics: Statistics, random_steps: int) -> Experience:
        if not self.collector:
            return Experience()
        self.collector.note_frames(self.shared.frames)
        self.collector.limit_weights = self.shared.cells.limit_weights
        if self._imitates:
            self.collector.envs.ask_teacher(not random_steps and self.stage.anchor > 0)
        return self.collector.collect(statistics, random_steps)

    @property
    def _imitates(self) -> bool:
        return self.config.imitates and self.job.index in imitating_ranks(self.config)

    @property
    def stage(self) -> Stage:
        return stage_at(self.config, self.shared.frames, self.shared.seconds, self.shared.cells.teacher_standing)

    def imitate(self, experience: Experience) -> dict[str, Metrics]:
        """Call once what was collected has been learnt from, since this moves the weights that collected it."""
        if not (self._imitates and self.collector and experience.rollouts):
            return {}
        self.imitations = self.imitations or {
            name: Imitation(self.job, name, replica, self.collector, self.stage)
            for name, replica in self.store.replicas.items()
        }
        statistics = {name: policy.statistics() for name, policy in self.shared.policies.items()}
        return {name: imitation.update(self.stage, statistics) for name, imitation in self.imitations.items()}

    def behaviour(self, experience: Experience) -> Metrics:
        """How the policy acted, for the diagnosis."""
        return {}

    def learn(self, batches: dict[str, Any], experience: Experience, progress: float) -> dict[str, Metrics]:
        for learner in self.learners.values() if self.config.imitates else ():
            learner.moves_actor, learner.rate_share = (stage := self.stage).cloned >= 1, stage.rate_share
        return {
            name: self.learners[name].update(self.shapings[name].charge(batch, progress), progress)
            for name, batch in batches.items()
            if batch.valid.any()
        }

    def take_notices(self) -> list[str]:
        notices: list[str] = []
        for learner in self.learners.values():
            notices, learner.notices = notices + learner.notices, []
        return notices
