"""Imitates until the policy is ahead of its teacher, or the teacher is seen to be useless."""

from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Controls
from hogwild.algorithms.collector import Experience
from hogwild.algorithms.replay.transitions import TransitionSampler
from hogwild.envs.batch import BatchEnv
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode, baselines, leads, score
from hogwild.extension import Extension
from hogwild.extensions.imitation import Settings
from hogwild.extensions.imitation.demos import Demos
from hogwild.extensions.imitation.lessons import Lessons, imitating_ranks
from hogwild.extensions.imitation.logs import read_demos
from hogwild.extensions.imitation.schedule import Standing, has_limits, stage_at
from hogwild.extensions.imitation.teacher import Labelled, fit_gain, teacher_actions
from hogwild.model import restore_policy
from hogwild.paths import user_path
from hogwild.runtime.planning.rules import model_of
from hogwild.shared.messages import Notice
from hogwild.shared.state import RECENT_EPISODES, Phase
from hogwild.storage.score import SOUND_EPISODES, Evaluation, compare, mean_of

CPU_SHARE, CLONE_GAMMA, CLONE_LAMBDA = 0.05, 0.98, 0.8
STANDING_ERRORS = 2.5
# A teacher's lead on random play, to be kept and to be taken back. One bar for both would let luck undo a verdict.
USEFUL_ERRORS, RETURN_ERRORS = 1, 2
FAR_LEAD = 0.2  # as a share of the teacher's score
VERDICTS = {
    Standing.USELESS_TEACHER: "The teacher is no better than random play, so what it taught is undone.",
    Standing.FAR_AHEAD: "The policy is far ahead of its teacher, and no longer imitates it.",
}


class Imitation(Extension):
    name, state_owner = "imitation", "evaluator"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.needs_real_envs = bool(settings.teacher)
        self.teacher: Any = None
        self.demos: Demos | None = None
        self.first_actions: np.ndarray | None = None
        self.labelled: Labelled | None = None
        self.lessons: dict[str, Lessons] = {}
        self.standing = Standing.LEVEL.value
        self.recent_leads: list[float] = []
        self.teacher_episodes: list[Episode] = []

    def state_dict(self) -> dict[str, Any]:
        return {"standing": self.standing}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.standing = state["standing"]

    def shared_arrays(self, weights: int) -> dict[str, int]:
        """What imitation has changed in the weights, so that it can be undone."""
        return {"taught": weights}

    def bind(self, request: Any, source: Any) -> None:
        if not self.settings.teacher:
            return
        self.teacher = request.rule("imitation.teacher", self.config, source)
        if not self.teacher:
            raise UsageError("Random play has nothing to teach. Name a rule or a model as the teacher.")
        if not self.config.eval.baseline:
            source.baseline, self.config.facts.baseline = self.teacher, str(self.teacher)

    def plan(self, planning: Any) -> None:
        found, config, task, earlier = planning.found, planning.settings(), planning.task, planning.earlier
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
            found.require({"eval.cpu_share": CPU_SHARE}, "greedy episodes tell how it stands to its teacher", config)

    def prepare(self, plan: Any) -> None:
        config, start = self.config, plan.start
        on_gpu = config.training.learner_gpu is not None or -1 not in config.training.gpu_ids
        if config.dedicated_learner and (config.algorithm.shared_batch or on_gpu):
            raise UsageError(
                "--teacher and --demos need workers that can change the weights, so with this algorithm they cannot be "
                "used with Ray, collector.overlap or a learner on a GPU. Imitate first, and go on with --load."
            )
        if self.settings.path:
            if len(start.specs) > 1 or config.env.frame_skip > 1:
                raise UsageError(
                    "A log has an action for each step of one policy, so --demos needs one policy and env.frame_skip=1."
                )
            if (path := user_path(self.settings.path)).exists():
                config.set("demos.path", str(path.resolve()))
            self.demos = read_demos(config, next(iter(start.specs.values())))
            plan.notes.append(self.demos.description)
        if plan.resumed and any(
            config.get(key) != plan.resumed.config.get(key) for key in ("imitation.teacher", "demos.path")
        ):
            start.extensions.pop(self.name, None)
            start.spent = 0.0
        actions = self.demos.actions if self.demos else self.first_actions
        for saved in (
            start.policies.values() if actions is not None and not (plan.resumed or config.training.load) else ()
        ):
            policy = restore_policy(saved.spec, config, saved.weights)
            fit_gain(policy.actor, actions)  # type: ignore[arg-type]
            saved.weights = dict(policy.state_dict())

    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        if self.teacher and self.process.job.index in imitating_ranks(self.config):
            self.labelled = Labelled(envs, self.teacher)
        return self.labelled or envs

    def adjust(self, controls: Controls) -> None:
        self.stage = stage = stage_at(self.config, controls.frames, controls.spent, self.standing)
        controls.moves_actor = controls.watches_outliers = stage.cloned >= 1
        controls.lr *= stage.rate_share
        if self.labelled:
            self.labelled.wanted = stage.anchor > 0
        # A policy that falls behind may be shortsighted, and one that is far ahead is no longer a clone.
        gamma, given = self.config.get("imitation.gamma"), self.config.facts.given
        is_overruled = "agent.gamma" in given and "imitation.gamma" not in given
        if gamma is not None and not is_overruled and self.standing in (Standing.LEVEL, Standing.AHEAD):
            controls.gamma = gamma
        for algorithm in list(getattr(self.process, "algorithms", {}).values())[:1]:
            # A clone starts out precise, and with so little noise its gradient is mostly the critic's error.
            controls.lr *= algorithm.noise_share() if hasattr(algorithm, "noise_share") else 1

    def while_waiting(self) -> None:
        """A learner that replays draws half of each batch from a log that has rewards (Ball et al., 2023)."""
        samplers = getattr(getattr(self.process, "store", None), "samplers", {})
        for own in samplers.values() if self.demos and self.demos.rewards is not None else ():
            if not own.logged:
                assert self.demos
                buffer = self.demos.buffer(own.policy, self.config, own.buffer.arrays["infos"].shape[2])
                own.logged = TransitionSampler(buffer, own.policy, self.config, self.config.seed, None, own.extensions)

    def after_update(self, experience: Experience) -> dict[str, Any]:
        job, losses = self.process.job, []
        for name, steps in experience.steps.items() if job.index in imitating_ranks(self.config) else ():
            if name not in self.lessons:
                self.lessons[name] = Lessons(job, self.process.store.replicas[name], self.demos, self.stage)
            losses += self.lessons[name].update(self.stage, steps)
        return {"imitation_loss": np.array(losses)}

    def after_evaluation(self, episodes: list[Episode]) -> dict[str, float]:
        before, evaluator = self.standing, self.process
        if self.teacher and self.config.facts.baseline == str(self.teacher) and before != Standing.FAR_AHEAD:
            self.teacher_episodes += baselines(episodes)
            if not (played := score(episodes)).gains_by_failing and played.lead:
                self.recent_leads += leads(episodes)
            self.standing = self._standing().value
        self.adjust(controls := evaluator.shared.controls())
        # Any model that has learnt from rewards replaces one that has only imitated.
        best = evaluator.best.model
        if (
            best
            and not evaluator.best.solved
            and stage_at(self.config, best.counters.steps, best.spent, before).cloned < 1
        ):
            evaluator.best.model = None
        if self.standing != before and self.standing in VERDICTS:
            evaluator.send(Notice(f"Step {controls.frames:,}: {VERDICTS[Standing(self.standing)]}"))
        return {"control/imitation": self.stage.anchor}

    def _lead_on_random_play(self) -> float:
        """In standard errors. A teacher that is only a little ahead may have been lucky, so both then play on."""
        evaluator = self.process
        for _ in range(SOUND_EPISODES if not evaluator.random_play else 0):
            evaluator.measure_random_play()
            lead = compare(score(self.teacher_episodes), evaluator.random_play)
            if (lead.settled and lead.episodes >= 4) or evaluator.shared.cells.phase != Phase.TRAINING:
                break
            count = min(len(evaluator.random_episodes), evaluator.affordable_episodes()) - len(self.teacher_episodes)
            seeds = evaluator.fresh_seeds(int(max(count, 1)))
            self.teacher_episodes += evaluator.arena.play_with(evaluator.arena.rule_player, seeds)
        return compare(score(self.teacher_episodes), evaluator.random_play).errors

    def _standing(self) -> Standing:
        dropped = self.standing == Standing.USELESS_TEACHER
        if self._lead_on_random_play() < (RETURN_ERRORS if dropped else USEFUL_ERRORS):
            return Standing.USELESS_TEACHER
        if len(self.recent_leads) < RECENT_EPISODES:
            return Standing.LEVEL if dropped else Standing(self.standing)
        lead, self.recent_leads = mean_of(Evaluation.of(self.recent_leads)), []
        size = abs(score(self.teacher_episodes).mean)
        if lead._replace(value=lead.value - FAR_LEAD * size).errors >= STANDING_ERRORS:
            return Standing.FAR_AHEAD
        if abs(lead.errors) < STANDING_ERRORS or abs(lead.value) <= 0.02 * size:
            return Standing.LEVEL
        # Keeping a limit may cost reward that the teacher does not pay, so being behind then means nothing.
        return Standing.AHEAD if lead.value > 0 else Standing.LEVEL if has_limits(self.config) else Standing.BEHIND
