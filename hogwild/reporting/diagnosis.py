"""Says why a run does not learn. Each finding is a pure function of the run's metrics."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hogwild.config.schema import Config, Layer
from hogwild.envs.sources import came_from_python
from hogwild.reporting.verdicts import failure_words
from hogwild.shared.messages import FinalScore
from hogwild.shared.state import RECENT_EPISODES
from hogwild.storage.metrics import TASK_CHANGED, Record, of_last_task
from hogwild.utils import format_score

# Before this share of the budget, or these steps where there is none, only a collapse is a finding.
PATIENCE = 0.6
PATIENT_STEPS = 500_000
COLLAPSED_EXPLORATION = 0.03
LEAST_EXPLAINED = 0.05
# A model from this share of the run is all but untrained.
UNTRAINED_SHARE = 0.05
# Greedy play is far worse once it gives up this share of what exploring play has gained on random play.
GREEDY_LOSS = 0.3


EVEN_IF_SOLVED = "worse_than_baseline"

Findings = Iterator[tuple[str, str]]
"""Each has a name and a message."""


class Score(NamedTuple):
    """One that is missing is NaN, so that no comparison with it holds."""

    mean: float = math.nan
    std: float = math.nan
    episodes: float = math.nan

    @classmethod
    def of(cls, records: list[Record], kind: str = "eval") -> "Score":
        """Over the episodes of all these records: those of "eval", of "train" or of "random" play."""
        keys = "eval/reward_sum" if kind == "eval" else f"{kind}/reward_mean", f"{kind}/reward_std", f"{kind}/episodes"
        rows = [[record.get(key, 0) for key in keys] for record in records if record.get(keys[2])]
        if not rows:
            return cls()
        means, stds, counts = np.transpose(rows)
        overall = means @ counts / counts.sum()
        return cls(overall, math.sqrt((stds**2 + (means - overall) ** 2) @ counts / counts.sum()), counts.sum())

    def lead(self, other: "Score", errors: float = 2) -> float:
        """By how much this is above `other`, beyond so many standard errors."""
        widest = max(self.std, other.std)
        variance = sum((std if episodes > 2 else widest) ** 2 / episodes for _, std, episodes in (self, other))
        return self.mean - other.mean - errors * math.sqrt(variance)

    def __str__(self) -> str:
        return format_score(self.mean)


class Run:
    def __init__(self, records: list[Record], config: Config, folder: Path, ended: bool, final: Any) -> None:
        self.records = records
        self.config = config
        self.folder = folder
        self.ended = ended
        self.final = final
        self.last = last = {key: value for record in records for key, value in record.items()}
        self.steps = last["steps"]
        self.first_step = records[0]["steps"] * (TASK_CHANGED in last)
        self.spent = config.share_spent(self.steps, last["seconds"])
        self.overdue = ended or (self.spent >= PATIENCE if self.spent else self.steps >= PATIENT_STEPS)
        self.looks = looks = [record for record in records if "eval/reward_sum" in record]
        best = [look for look in looks if look["eval/reward_sum"] == last.get("eval/best_reward")]
        self.best_look = best[:1] or sorted(looks, key=lambda look: look["eval/reward_sum"])[-1:]
        self.saved = Score(final.score.mean, final.score.std, final.score.episodes) if final else Score()
        self.exploring = Score.of(self.between(0.8, 1), "train")
        self.random = Score.of([last], "random")
        is_recent = last.get("eval/snapshot_steps", self.steps) >= self.steps / 2
        self.latest = Score.of(looks[-max(len(looks) // 10, 1) :] * is_recent)
        fails_more = last.get("random/failure_share", 0) > last.get("eval/failure_share", 0) + 0.5
        if fails_more and self.latest.mean < self.random.mean:  # it only gets out of the costs sooner
            self.random = Score()
        self.slower = {"agent.lr": float(f"{min(config.agent.lr / 3, 1e-3):.2g}")}

    def between(self, first: float, last: float) -> list[Record]:
        low, high = (self.first_step + share * (self.steps - self.first_step) for share in (first, last))
        return [record for record in self.records if low < record["steps"] <= high]

    def lately(self, key: str) -> float:
        """The median over the run's second half."""
        return float(np.median([record[key] for record in self.between(0.5, 1) if key in record] or math.nan))

    def again(self, settings: Layer, *command: str) -> str:
        """What to type to train with these settings."""
        if came_from_python(self.config):
            return f"your Trainer, with config={settings}" + (f" and resume={command[1]!r}" if command else "")
        words = command or ("--config", str(self.folder / "config.yaml"))
        return shlex.join(["hogwild", *words, *(f"{key}={value}" for key, value in settings.items())])


def _against_baseline(run: Run) -> Findings:
    final = run.final
    baseline = final and final.baseline
    if baseline and baseline["fails_more"]:
        yield EVEN_IF_SOLVED, f"{failure_words(baseline)} Do not deploy it. Train for longer, or from a --teacher."
    elif final and final.score.gains_by_failing:
        count = f"{final.score.failures:,} of {final.score.episodes:,} episodes ended in failure"
        remedy = "Train for longer, or from a --teacher."
        yield "episodes_fail", f"{count}, and the score leaves out what going on would have cost. {remedy}"
    if baseline and not baseline["fails_more"] and max(baseline["interval"] or [baseline["difference"] or 0]) < 0:
        remedy = f"Learn from it first: {run.again({'imitation.teacher': baseline['name']})}"
        if baseline["name"] in ("random", run.config.get("imitation.teacher")):
            remedy = "Train for longer."
        theirs = format_score(baseline["mean_reward"])
        yield EVEN_IF_SOLVED, f"The model ({run.saved}) loses to the baseline ({theirs}). {remedy}"


def _symptoms(run: Run) -> Findings:
    """They are no faults in a policy that does well."""
    seen = Score.of(run.records, "train")
    config = run.config
    if run.overdue and seen.episodes >= RECENT_EPISODES and seen.std <= 1e-6 * abs(seen.mean):
        remedy = (
            f"Reward progress towards the goal, or pay a bonus for what is new: {run.again({'shaping.novelty': 4})}"
        )
        yield "same_reward", f"Every training episode earned {seen}, so there is nothing to learn from. {remedy}"
    if run.lately("train/exploration") < COLLAPSED_EXPLORATION:
        command = run.again(run.slower | {"agent.entropy_coeff": max(round(3 * config.agent.entropy_coeff, 3), 0.01)})
        yield "entropy_collapsed", f"Entropy has collapsed, so the policy no longer explores. Try: {command}"
    if run.overdue and run.lately("train/explained_variance") < LEAST_EXPLAINED:
        command = run.again({"env.frame_stack": min(4 * config.env.frame_stack, 64)})
        remedy = f"Check that the observation shows what the reward depends on, or give more of the past: {command}"
        yield "critic_explains_nothing", f"The critic explains none of the return. {remedy}"


def _course(run: Run) -> Findings:
    """How the greedy score has moved."""
    best = Score.of(run.best_look)
    recent = Score.of(run.looks[-1 if run.ended else -3 :])
    random = run.random
    # Pooled around the best look, which by itself was lucky.
    at = (run.best_look[0]["steps"] - run.first_step) / max(run.steps - run.first_step, 1)
    around = run.between(at - 0.1, at + 0.05)
    late = run.between(0.75, 1)
    before = Score.of(around, "train")
    after = Score.of(late, "train")
    if run.config.validates and at <= 0.7 and Score.of(around).lead(Score.of(late)) > 0 < after.lead(before):
        facts = (
            f"The training return rose from {before} to {after}, while validation fell from {best} to {Score.of(late)}."
        )
        remedy = "best.dat keeps the better model. Train on more varied data, or --vary the task."
        yield "validation_fell", f"{facts} The policy is fitting what only the training task has. {remedy}"
    elif best.lead(random, 3) > 0 and best.lead(recent) > (best.mean - random.mean) / 2:
        remedy = f"For steadier training: {run.again(run.slower | {'agent.lr_min': 1e-5})}"
        yield "score_fell", f"The score fell from {best} to {recent}; best.dat keeps the better model. {remedy}"
    # The closing score rests on more episodes than the last looks do, and a few of those can lag behind a live run.
    elif run.latest.lead(random) <= 0 and not (run.saved if run.ended else run.exploring).lead(random) > 0:
        tune = run.again({"collector.total_frames": max(run.steps, 50_000)}).replace("hogwild", "hogwild tune", 1)
        remedy = "Train for longer" + ("." if came_from_python(run.config) else f", or search for settings: {tune}")
        yield (
            "no_better_than_random",
            f"The policy ({run.latest}) is not clearly better than random play ({random}). {remedy}",
        )


def _at_the_end(run: Run) -> Findings:
    config = run.config
    saved = run.saved
    exploring = run.exploring
    final = run.final
    cut = "eval/capped_episodes" in run.last and not config.collector.max_frames_per_traj
    gain = max(exploring.mean - run.random.mean, run.random.std)
    leans = exploring.lead(saved) > GREEDY_LOSS * gain and not (cut or config.validates or final.score.requirements)
    had_a_start = config.training.load or config.get("imitation.teacher") or config.get("demos.path")
    was_easy = saved.lead(run.random) > 0 >= saved.lead(run.latest) and not leans  # later models are then as good
    if final and final.steps <= UNTRAINED_SHARE * run.steps and not (had_a_start or was_easy):
        facts = f"The best model is from step {final.steps:,} of {run.steps:,}, so it is all but untrained"
        yield (
            "best_is_untrained",
            f"{facts}: no later one scored higher. For steadier training: {run.again(run.slower)}",
        )
    if leans:
        facts = (
            f"Greedy play ({saved}) is far worse than exploring play ({exploring}), so the policy leans on its noise."
        )
        remedy = (
            f"Deploy it with predict(deterministic=False), or make it surer: {run.again({'agent.entropy_coeff': 0})}"
        )
        yield "greedy_is_worse", f"{facts} {remedy}"
    first, before = (Score.of(run.between(*span), "train") for span in ((0, 0.3), (0.6, 0.8)))
    if run.spent > 0.95 and exploring.lead(before) > 0.05 * abs(exploring.mean - first.mean):
        budget = {
            key: 2 * config.get(key) for key in ("collector.total_frames", "training.max_seconds") if config.get(key)
        }
        command = run.again(budget, "--resume", str(run.folder))
        yield "still_rising", f"The score was still rising when the budget ended. Go on with: {command}"


def diagnose(
    records: list[Record], config: Config, folder: Path, ended: bool, final: FinalScore | None = None
) -> list[dict[str, str]]:
    """`ended` says that the run reached its end."""
    records = of_last_task(records)
    if not records:
        return []
    run = Run(records, config, folder, ended, final)
    threshold = config.eval.solved_reward
    found = [*_against_baseline(run)]
    found += _symptoms(run) if run.latest.lead(run.random) <= run.random.std else ()
    found += _course(run) if run.overdue and run.looks else ()
    found += _at_the_end(run) if ended else ()
    solves = [look["eval/reward_sum"] for look in run.looks if look.get("eval/solved")]
    solved = any(threshold is None or mean >= threshold for mean in solves)
    return [{"name": name, "message": message} for name, message in found if not solved or name == EVEN_IF_SOLVED]
