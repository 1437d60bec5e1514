"""Says why a run does not learn. Each finding is a pure function of the run's metrics."""

import math
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hogwild.config.schema import Config
from hogwild.config.values import parse_value
from hogwild.envs.sources import came_from_python
from hogwild.reporting.verdicts import failure_words
from hogwild.shared.messages import FinalScore
from hogwild.shared.state import RECENT_EPISODES
from hogwild.storage.metrics import TASK_CHANGED, Record, of_last_task, series
from hogwild.utils import format_score

# Before this share of the budget, or these steps where there is none, only a collapse is a finding.
PATIENCE, PATIENT_STEPS = 0.6, 500_000
COLLAPSED_EXPLORATION, LEAST_EXPLAINED, MOST_AT_BOUNDS = 0.03, 0.05, 0.9
# A model from this share of the run is all but untrained.
UNTRAINED_SHARE = 0.05
# Greedy play is far worse once it gives up this share of what exploring play has gained on random play.
GREEDY_LOSS = 0.3


@dataclass(frozen=True)
class Score:
    mean: float
    std: float
    episodes: float

    @classmethod
    def of(cls, records: list[Record], mean: str, std: str, episodes: str) -> "Score | None":
        """Over the episodes of all these records."""
        rows = np.array([(r[mean], r.get(std, 0), r[episodes]) for r in records if mean in r and r.get(episodes)])
        if not len(rows):
            return None
        means, stds, counts = rows.T
        overall = float(np.average(means, weights=counts))
        return cls(overall, math.sqrt(np.average(stds**2 + (means - overall) ** 2, weights=counts)), counts.sum())

    def lead(self, other: "Score", errors: float = 2) -> float:
        """By how much this is above `other`, beyond so many standard errors."""
        spreads = [item.std if item.episodes > 2 else max(self.std, other.std) for item in (self, other)]
        error = math.hypot(spreads[0] / math.sqrt(self.episodes), spreads[1] / math.sqrt(other.episodes))
        return self.mean - other.mean - errors * error


def _greedy(records: list[Record]) -> Score | None:
    return Score.of(records, "eval/reward_sum", "eval/reward_std", "eval/episodes")


def _training(records: list[Record]) -> Score | None:
    return Score.of(records, "train/reward_mean", "train/reward_std", "train/episodes")


def random_play(records: list[Record]) -> Score | None:
    latest = [record for record in records if "random/reward_mean" in record][-1:]
    return Score.of(latest, "random/reward_mean", "random/reward_std", "random/episodes")


def _random_play_fails_more(records: list[Record]) -> bool:
    latest = {key: value for record in records for key, value in record.items()}
    return latest.get("random/failure_share", 0) > latest.get("eval/failure_share", 0) + 0.5


class Run:
    def __init__(
        self, records: list[Record], config: Config, folder: Path, ended: bool, final: FinalScore | None = None
    ) -> None:
        self.final = final
        self.records, self.config, self.folder, self.ended = records, config, folder, ended
        self.steps, self.seconds = records[-1]["steps"], records[-1]["seconds"]
        self.first_step = records[0]["steps"] if TASK_CHANGED in records[0] else 0
        self.looks = [record for record in records if "eval/reward_sum" in record]
        self.random, self.latest = random_play(records), _greedy(self.looks[-max(len(self.looks) // 10, 1) :])
        if self.looks and self.looks[-1].get("eval/snapshot_steps", self.steps) < self.steps / 2:
            self.latest = None  # it says nothing of the policy as it is now
        if self.random and self.latest and self.latest.mean < self.random.mean and _random_play_fails_more(records):
            self.random = None  # it only gets out of the costs sooner
        self.best = max(
            self.looks,
            key=lambda look: (
                look["eval/reward_sum"] == self.looks[-1].get("eval/best_reward"),
                look["eval/reward_sum"],
            ),
            default=None,
        )

    def between(self, first: float, last: float) -> list[Record]:
        low, high = (self.first_step + share * (self.steps - self.first_step) for share in (first, last))
        return [record for record in self.records if low < record["steps"] <= high]

    def lately(self, key: str) -> float:
        """The median over the run's second half, or NaN."""
        values = [record[key] for record in self.between(0.5, 1) if key in record]
        return float(np.median(values)) if values else math.nan

    @property
    def spent(self) -> float:
        """The share of the budget, or 0 without one."""
        frames, seconds = self.config.collector.total_frames, self.config.training.max_seconds
        return max(self.steps / (frames or math.inf), self.seconds / (seconds or math.inf))

    @property
    def overdue(self) -> bool:
        return self.ended or (self.spent >= PATIENCE if self.spent else self.steps >= PATIENT_STEPS)

    @property
    def weak(self) -> bool:
        """Whether the policy is within the spread of random play. A symptom is no fault in one that does well."""
        return bool(self.latest and self.random and self.latest.lead(self.random) <= self.random.std)

    def again(self, *settings: str) -> str:
        if came_from_python(self.config):
            pairs = (setting.split("=") for setting in settings)
            return f"your Trainer, with config={ {key: parse_value(key, text) for key, text in pairs} }"
        return shlex.join(["hogwild", "--config", str(self.folder / "config.yaml"), *settings])

    def slower(self) -> str:
        return f"agent.lr={min(self.config.agent.lr / 3, 1e-3):.2g}"


def _same_reward(run: Run) -> str | None:
    seen = _training(run.records)
    if not (
        run.overdue and seen and seen.episodes >= RECENT_EPISODES and seen.std <= 1e-6 * abs(seen.mean) and run.weak
    ):
        return None
    return (
        f"Every training episode earned {format_score(seen.mean)}, so there is nothing to learn from. Reward progress "
        f"towards the goal, or pay a bonus for what is new: {run.again('shaping.novelty=4')}"
    )


def _entropy_collapsed(run: Run) -> str | None:
    if not (run.weak and run.lately("train/exploration") < COLLAPSED_EXPLORATION):
        return None
    points = series(run.records, "train/exploration")
    first = next(point.steps for point in points if point.value < COLLAPSED_EXPLORATION)
    entropy = f"agent.entropy_coeff={max(3 * run.config.agent.entropy_coeff, 0.01):.2g}"
    return (
        f"Entropy collapsed by step {first:,}, so the policy no longer explores. "
        f"Try: {run.again(run.slower(), entropy)}"
    )


def _actions_at_bounds(run: Run) -> str | None:
    if not (run.overdue and run.weak and (share := run.lately("train/actions_at_bounds")) > MOST_AT_BOUNDS):
        return None
    return (
        f"{share:.0%} of the actions are stuck at their bounds. Check that those are wide enough, "
        f"and try: {run.again(run.slower())}"
    )


def _critic_explains_nothing(run: Run) -> str | None:
    if not (run.overdue and run.weak and run.lately("train/explained_variance") < LEAST_EXPLAINED):
        return None
    return (
        "The critic explains none of the return. Check that the observation shows what the reward depends on, or give "
        f"the policy more of the past: {run.again(f'env.frame_stack={min(4 * run.config.env.frame_stack, 64)}')}"
    )


def _score_fell(run: Run) -> str | None:
    best, recent = _greedy([run.best] if run.best else []), _greedy(run.looks[-3:] if not run.ended else run.looks[-1:])
    if not (run.overdue and run.latest and best and recent and run.random and best.lead(run.random, 3) > 0):
        return None
    if best.lead(recent) <= (best.mean - run.random.mean) / 2 or _validation_fell(run):
        return None
    return (
        f"The score fell from {format_score(best.mean)} to {format_score(recent.mean)}; "
        f"best.dat keeps the better model. For steadier training: {run.again(run.slower(), 'agent.lr_min=1e-5')}"
    )


def _no_better_than_random(run: Run) -> str | None:
    if not (run.overdue and run.latest and run.random) or run.latest.lead(run.random) > 0 or _score_fell(run):
        return None
    # The closing score rests on more episodes than the last looks do.
    if (saved := _saved(run)) and saved.lead(run.random) > 0:
        return None
    # A few greedy episodes can lag behind a run that is visibly learning.
    if not run.ended and (training := _training(run.between(0.8, 1))) and training.lead(run.random) > 0:
        return None
    tune = ["hogwild", "tune", "--config", str(run.folder / "config.yaml"), "--timesteps", str(max(run.steps, 50_000))]
    search = f", or search for settings: {shlex.join(tune)}" if not came_from_python(run.config) else "."
    return (
        f"The policy ({format_score(run.latest.mean)}) is not clearly better than random play "
        f"({format_score(run.random.mean)}). Train for longer{search}"
    )


def _saved(run: Run) -> Score | None:
    return Score(run.final.mean_reward, run.final.std_reward, run.final.episodes) if run.final else None


def _imitates(config: Config) -> bool:
    return bool(config.get("imitation.teacher") or config.get("demos.path"))


def _best_is_untrained(run: Run) -> str | None:
    if not (run.final and (saved := _saved(run))) or run.config.training.load or _imitates(run.config):
        return None
    if run.final.steps > UNTRAINED_SHARE * run.steps:
        return None
    # An easy task is learnt at once, and later models are then as good.
    if (
        run.latest
        and run.random
        and saved.lead(run.random) > 0
        and saved.lead(run.latest) <= 0
        and not _greedy_is_worse(run)
    ):
        return None
    return (
        f"The best model is from step {run.final.steps:,} of {run.steps:,}, so it is all but untrained: no later one "
        f"scored higher. For steadier training: {run.again(run.slower())}"
    )


def _greedy_is_worse(run: Run) -> str | None:
    exploring, greedy = _training(run.between(0.8, 1)), _saved(run)
    cut = run.looks and run.looks[-1].get("eval/capped_episodes") and not run.config.collector.max_frames_per_traj
    if (
        not (run.ended and exploring and greedy and run.random)
        or cut
        or run.config.validates
        or (run.final and run.final.requirements)
    ):
        return None
    gain = max(exploring.mean - run.random.mean, run.random.std)
    if exploring.lead(greedy) <= GREEDY_LOSS * gain:
        return None
    return (
        f"Greedy play ({format_score(greedy.mean)}) is far worse than exploring play ({format_score(exploring.mean)}), "
        "so the policy leans on its noise. Deploy it with predict(deterministic=False), or train it to be surer: "
        f"{run.again('agent.entropy_coeff=0')}"
    )


def _episodes_unfinished(run: Run) -> str | None:
    length = run.looks[-1].get("eval/episode_length", 0) if run.looks else 0
    each = run.steps // (run.config.workers * run.config.num_envs)
    if not run.ended or _training(run.records) or run.config.num_envs == 1 or length <= max(each, 1000):
        return None
    return (
        f"No training episode ended: each copy of the environment got only {each:,} frames into one, so the policy has "
        f"not seen the rest. Train for longer, or with fewer copies: {run.again('collector.num_envs=1')}"
    )


def _still_rising(run: Run) -> str | None:
    first, before, last = (_training(run.between(*span)) for span in ((0, 0.3), (0.6, 0.8), (0.8, 1)))
    if not (run.ended and run.spent > 0.95 and first and before and last):
        return None
    if last.lead(before) <= 0.05 * abs(last.mean - first.mean):
        return None
    frames, seconds = run.config.collector.total_frames, run.config.training.max_seconds
    more = ["--timesteps", str(2 * frames)] if frames else []
    more += ["--max-seconds", f"{2 * seconds:g}"] if seconds else []
    command = shlex.join(["hogwild", "--resume", str(run.folder), *more])
    if came_from_python(run.config):
        budget = "".join(
            f", {flag[2:].replace('-', '_')}={value}" for flag, value in zip(more[::2], more[1::2], strict=True)
        )
        command = f"your Trainer, with resume={str(run.folder)!r}{budget}"
    return f"The score was still rising when the budget ended. Go on with: {command}"


def _worse_than_baseline(run: Run) -> str | None:
    baseline = run.final and run.final.baseline
    if baseline and baseline["fails_more"]:
        return f"{failure_words(baseline)} Do not deploy it. Train for longer, or from a --teacher."
    if not baseline or baseline["difference"] is None or max(baseline["interval"] or [baseline["difference"]]) >= 0:
        return None
    ours, theirs = (format_score(baseline["mean_reward"] + lead) for lead in (baseline["difference"], 0))
    text = f"The model ({ours}) loses to the baseline ({theirs})."
    if baseline["name"] in ("random", run.config.get("imitation.teacher")):
        return f"{text} Train for longer."
    if came_from_python(run.config):
        return f"{text} To learn from it first, pass it to your Trainer as teacher=."
    command = ["hogwild", "--config", str(run.folder / "config.yaml"), "--teacher", baseline["name"]]
    return f"{text} Learn from it first: {shlex.join(command)}"


def _episodes_fail(run: Run) -> str | None:
    if not (run.final and run.final.gains_by_failing) or (run.final.baseline and run.final.baseline["fails_more"]):
        return None
    return (
        f"{run.final.failures:,} of {run.final.episodes:,} episodes ended in failure, and the score leaves out "
        "what going on would have cost. Train for longer, or from a --teacher."
    )


def _validation_fell(run: Run) -> str | None:
    if not (run.config.validates and run.overdue and run.best and run.latest and (best := _greedy([run.best]))):
        return None
    # Pooled around the best look, which by itself was lucky.
    at = (run.best["steps"] - run.first_step) / max(run.steps - run.first_step, 1)
    around, late = run.between(at - 0.1, at + 0.05), run.between(0.75, 1)
    scores = _greedy(around), _greedy(late), _training(around), _training(late)
    if at > 0.7 or not (scores[0] and scores[1] and scores[2] and scores[3]):
        return None
    if scores[0].lead(scores[1]) <= 0 or scores[3].lead(scores[2]) <= 0:
        return None
    return (
        f"The training return rose from {format_score(scores[2].mean)} to {format_score(scores[3].mean)}, "
        f"while validation fell from {format_score(best.mean)} to {format_score(scores[1].mean)}. "
        "The policy is fitting what only the "
        "training task has. best.dat keeps the better model. Train on more varied data, or --vary the task."
    )


EVEN_IF_SOLVED = ("worse_than_baseline",)
CHECKS: dict[str, Callable[[Run], str | None]] = {
    "worse_than_baseline": _worse_than_baseline,
    "episodes_fail": _episodes_fail,
    "validation_fell": _validation_fell,
    "same_reward": _same_reward,
    "entropy_collapsed": _entropy_collapsed,
    "actions_at_bounds": _actions_at_bounds,
    "critic_explains_nothing": _critic_explains_nothing,
    "score_fell": _score_fell,
    "no_better_than_random": _no_better_than_random,
    "best_is_untrained": _best_is_untrained,
    "greedy_is_worse": _greedy_is_worse,
    "episodes_unfinished": _episodes_unfinished,
    "still_rising": _still_rising,
}


def diagnose(
    records: list[Record], config: Config, folder: Path, ended: bool, final: FinalScore | None = None
) -> list[dict[str, str]]:
    """`ended` says that the run reached its end. A solved run can only have lost to its baseline."""
    records, threshold = of_last_task(records), config.eval.solved_reward
    solves = [record["eval/reward_sum"] for record in records if record.get("eval/solved")]
    if not records:
        return []
    names = EVEN_IF_SOLVED if any(threshold is None or mean >= threshold for mean in solves) else CHECKS
    run = Run(records, config, folder, ended, final)
    return [{"name": name, "message": message} for name in names if (message := CHECKS[name](run))]
