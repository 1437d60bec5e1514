"""First the policy only imitates. Then it learns from rewards, while a pull towards its teacher fades."""

import itertools
from typing import Any

import numpy as np

from hogwild.algorithms.a3c import KEPT_BYTES
from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Experience, Steps
from hogwild.envs.batch import BatchEnv
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode, leads
from hogwild.extension import Extension
from hogwild.extensions.imitation import Settings
from hogwild.extensions.imitation.examples import Demos, Examples
from hogwild.extensions.imitation.imitator import Imitator
from hogwild.extensions.imitation.logs import read_demos
from hogwild.extensions.imitation.teacher import LABELLED_COPIES, Labelled, fit_gain, teacher_actions
from hogwild.model import restore_policy
from hogwild.paths import user_path
from hogwild.runtime.planning.rules import model_of
from hogwild.seeds import Stream
from hogwild.storage.score import CLEAR_LEAD, SOUND_EPISODES, Evaluation, mean_of

CLONE_GAMMA = 0.98
CLONE_LAMBDA = 0.8
# The first stage lasts for this many labelled steps, or for this share of the budget if that is less.
LABELS = 40_000
REPLAY_LABELS = 3000
MOST_SHARE = 0.35
# Its updates, over all workers. Their rate falls, and the pull goes on at the last.
UPDATES = 3200
FIRST_RATE = 4e-3
LAST_RATE = 4e-4
MOST_AT_ONCE = 200
# Learning from rewards begins at this share of its rate.
LEAST_RATE_SHARE = 0.1
# A policy that is not ahead of its teacher after this share of the budget is pulled back this strongly.
FREE_SHARE = 0.6
LATE_PULL = 0.3


class Imitation(Extension):
    state_owner = "evaluator"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.needs_real_envs = bool(settings.teacher)
        self.teacher: Any = None
        self.demos: Demos | None = None
        self.first_actions: np.ndarray | None = None
        self.labelled: Labelled | None = None
        self.imitators: dict[str, Imitator] = {}
        self.examples: dict[str, Examples] = {}
        """By policy, the steps that the teacher has labelled."""
        self.logged: Examples | None = None
        self.updates: int | None = None
        self.recent_leads: list[float] = []
        self.behind = False
        """Whether the policy has played beside its teacher, and is not clearly ahead of it."""
        self.began = (0, 0.0)
        """The frames, and the share of the budget, that had been spent when this teacher or log was first given."""

    def state_dict(self) -> dict[str, Any]:
        return {"behind": self.behind, "began": self.began}

    @property
    def ranks(self) -> range:
        """Those that imitate. Only one process may change a synchronous algorithm's weights."""
        config = self.config
        return range(1) if config.algorithm.shared_batch else range(config.learners, config.ranks)

    def bind(self, request: Any, source: Any) -> None:
        if not self.settings.teacher:
            return
        self.teacher = request.rule("imitation.teacher", self.config, source)
        if not self.teacher:
            raise UsageError("Random play has nothing to teach. Name a rule or a model as the teacher.")
        if not self.config.eval.baseline:
            source.baseline = self.teacher
            self.config.facts.baseline = str(self.teacher)

    def plan(self, planning: Any) -> None:
        found = planning.found
        config = planning.settings()
        task = planning.task
        earlier = planning.earlier
        if self.teacher and task.continuous_actions and task.has_one_agent and not found.has_weights:
            self.first_actions = planning.call(teacher_actions, planning.source, planning.trial, self.teacher)
        if earlier and (earlier.get("imitation.teacher") or earlier.get("demos.path")):
            return
        model = model_of(self.teacher)
        skip = model.config.env.frame_skip if model and not self.settings.path else 1
        found.require({"env.frame_skip": skip}, "a clone must act as its teacher does", config)
        if planning.use_own_critic():
            layer = {"agent.gae_lambda": min(config.agent.gae_lambda, CLONE_LAMBDA)}
            if "agent.gamma" not in found.given | found.named:
                layer["imitation.gamma"] = CLONE_GAMMA
            found.require(layer, "a clone needs only small corrections", config)

    def prepare(self, plan: Any) -> None:
        config = self.config
        start = plan.start
        if (config.learner_gpus or config.cluster.address) and not config.algorithm.local_updates:
            raise UsageError(
                "--teacher and --demos need workers that can change the weights, so with this algorithm they cannot be "
                "used with Ray or a learner on a GPU. Imitate first, and go on with --load."
            )
        if self.settings.path:
            if len(start.specs) > 1 or config.env.frame_skip > 1:
                raise UsageError(
                    "A log has an action for each step of one policy, so --demos needs one policy and env.frame_skip=1."
                )
            path = user_path(self.settings.path)
            if path.exists():
                config.set("demos.path", str(path.resolve()))
            self.demos = read_demos(config, next(iter(start.specs.values())))
            plan.notes.append(self.demos.description)
        if plan.resumed and any(
            config.get(key) != plan.resumed.config.get(key) for key in ("imitation.teacher", "demos.path")
        ):
            start.spent = 0.0
            counters = start.counters
            spent = config.share_spent(counters.steps, counters.seconds)
            start.extensions[self.name] = {"began": (counters.steps, spent)}
        actions = self.demos.actions if self.demos else self.first_actions
        if actions is not None and not (plan.resumed or config.training.load):
            (saved,) = start.policies.values()
            policy = restore_policy(saved.spec, config, saved.weights)
            fit_gain(policy.actor, actions)
            saved.weights = dict(policy.state_dict())

    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        if self.teacher and self.process.job.index in self.ranks:
            self.labelled = Labelled(envs, self.teacher)
        return self.labelled or envs

    def adjust(self, controls: Controls) -> None:
        config = self.config
        frames = controls.frames - self.began[0]
        spent = (controls.spent - self.began[1]) / max(1 - self.began[1], 1e-9)
        labels = frames * min(LABELLED_COPIES / config.num_envs, 1) * len(self.ranks) / config.workers
        stages = labels / (REPLAY_LABELS if config.algorithm.replay else LABELS)
        self.cloned = min(max(stages, spent / MOST_SHARE), 1)
        """How much of the first stage is done."""
        # Evaluation has no faults, so it would not show what a free policy had lost under them.
        is_late = spent > FREE_SHARE or config.get("env.robust", False)
        self.pull = min(max(3 - stages, LATE_PULL * (self.behind and is_late)), 1)
        controls.moves_actor = controls.watches_outliers = self.cloned == 1
        if controls.moves_actor:
            controls.lr *= min(max(stages - 1, LEAST_RATE_SHARE), 1)
        if self.labelled:
            self.labelled.wanted = self.pull > 0
        gamma = config.get("imitation.gamma")
        given = config.facts.given
        if gamma is not None and ("imitation.gamma" in given or "agent.gamma" not in given):
            controls.gamma = gamma

    def _keep_labels(self, name: str, steps: Steps, seed: int) -> None:
        policy = steps.algorithm.policy
        count, slots = steps.valid.shape
        slots = min(slots, slots * LABELLED_COPIES // self.config.num_envs)
        if name not in self.examples:
            rows = min(LABELS // 2, KEPT_BYTES // (8 * policy.observations.size)) // slots
            self.examples[name] = Examples(policy, slots, max(rows, 2 * count), seed)
        labels = np.array([policy.actions.from_units(values) for values in steps.extras["first_labels"]])
        columns = steps.observations, labels, steps.actions, steps.starts, steps.valid
        self.examples[name].add(*(column[:, :slots] for column in columns))

    def _rates_due(self) -> list[float]:
        """One for each update that this worker now owes."""
        share = UPDATES // len(self.ranks) // (1 + self.config.algorithm.replay)  # which has far fewer labels
        if self.updates is None:  # a replacement or a resumed run goes on where the run is
            self.updates = int(share * self.cloned) if self.process.job.life or self.process.job.resumes else 0
        first = self.updates
        self.updates = min(int(share * self.cloned), self.updates + MOST_AT_ONCE)
        if first == share:
            return [LAST_RATE * self.pull]
        return np.linspace(FIRST_RATE, LAST_RATE, share)[first : self.updates].tolist()

    def after_update(self, experience: Experience) -> dict[str, Any]:
        """The rollout has been learnt from by now, so the weights that acted in it may move."""
        job = self.process.job
        losses = []
        if not (self.pull and job.index in self.ranks and experience.steps):
            return {}
        rates = self._rates_due()
        seed = job.seed(Stream.MINIBATCHES)
        for name, steps in experience.steps.items():
            if name not in self.imitators:
                self.imitators[name] = Imitator(self.process.store.replicas[name], self.config)
                self.logged = self.demos.examples(steps.algorithm.policy, seed) if self.demos else None
            if "first_labels" in steps.extras:
                self._keep_labels(name, steps, seed)
            imitator = self.imitators[name]
            imitator.noise_weight *= self.cloned < 1  # after which the noise is for rewards to decide
            sources = [item for item in (self.examples.get(name), self.logged) if item and len(item.entries)]
            for examples, rate in zip(itertools.cycle(sources), rates):
                losses.append(imitator.update(examples, steps.normalizer, rate))
        return {"imitation_loss": np.array(losses)}

    def after_evaluation(self, episodes: list[Episode]) -> dict[str, float]:
        """Where the teacher is about the best there is, learning from rewards only follows the critic's errors."""
        self.recent_leads = (self.recent_leads + leads(episodes))[-SOUND_EPISODES:]
        # A limit may call for other actions than the teacher's.
        if self.recent_leads and self.config.facts.baseline == str(self.teacher) and not self.process.requirements:
            self.behind = mean_of(Evaluation.of(self.recent_leads)).errors < CLEAR_LEAD / 2
        self.adjust(self.process.shared.controls())
        return {"control/imitation": self.pull}
