"""A3C's trials that training's own episodes decide. The first worker judges them for all."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hogwild.config.schema import Config
from hogwild.learning.controls import Controls
from hogwild.learning.rollout import RECENT_EPISODES, Rollout
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.trials.base import Trial

WATCHED_EPISODES = 30
# A difference stands out if it is this many times the usual spread.
STANDS_OUT = 5


class Played(NamedTuple):
    """One rollout, as the environments gave it."""

    raw: Rollout
    ages: np.ndarray
    """For each step, how many the first slot had taken in its episode. That one is never restarted early."""
    episodes: list[tuple[int, float]]
    """The steps and the return of those that ended, and were not cut."""
    timeouts: list[bool]
    """For each whole episode, whether it ran out of time."""
    controls: Controls
    frame_skip: int

    @classmethod
    def by(cls, writer: RolloutWriter, controls: Controls) -> "Played":
        return cls(
            writer.rollout, writer.ages, writer.episodes, writer.timeouts, controls, writer.config.env.frame_skip
        )


class SettingTrial(Trial):
    """For a setting that a run chose by itself, and that could hold a policy back. Its name is that key."""

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.algorithm.local_updates and cls.name in config.training.on_trial


@dataclass
class Horizon(SettingTrial):
    """A policy that learns to earn within its horizon, and nothing beyond it, is trading the future away.

    The horizon is then stretched, and goes back for good unless the later rewards catch up.
    """

    name = "agent.gamma"
    STRETCH, LATEST_EPISODES = 10.0, 4
    # Later rewards lag if they have gained less than this share of what the early ones have.
    LAGGING = 0.25

    stretch: float = 1.0
    episodes_left: int = WATCHED_EPISODES
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Of this episode's rewards within the horizon, and beyond it."""
    first: list[float] = field(default_factory=list)
    latest: list[list[float]] = field(default_factory=list)
    """The same as means, for whole episodes."""

    @classmethod
    def applies(cls, config: Config) -> bool:
        return super().applies(config) and not config.cluster.address  # whose nodes would each have their own

    def observe(self, seen: Played) -> bool:
        before, raw, steps = self.stretch, seen.raw, round(1 / max(1 - seen.controls.gamma, 1e-9))
        columns = (array.tolist() for array in (seen.ages, raw.rewards[:, 0], raw.valid[:, 0], raw.truncated[:, 0]))
        for age, reward, valid, truncated in zip(*columns, strict=True) if self.episodes_left else ():
            self.sums = self.sums if age else [0.0, 0.0]
            self.sums[age >= steps] += reward if valid else 0
            if truncated and age + 1 >= 2 * steps and self.episodes_left and math.isfinite(sum(self.sums)):
                self._judge([self.sums[0] / steps, self.sums[1] / (age + 1 - steps)])
        return self.stretch != before

    def _judge(self, means: list[float]) -> None:
        self.first, self.latest = self.first or means, [*self.latest, means][-self.LATEST_EPISODES :]
        if len(latest := np.array(self.latest)) < self.LATEST_EPISODES:
            return
        early_gain, late_gain = latest.mean(0) - self.first
        lags = late_gain < self.LAGGING * early_gain
        if self.stretch == 1:
            real = min(early_gain, latest[:, 0].mean() - latest[:, 1].mean()) > STANDS_OUT * latest.std(0).max()
            self.stretch = self.STRETCH if lags and real else 1.0
            return
        self.episodes_left -= 1
        if not self.episodes_left and lags:
            self.stretch = 1.0

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.stretch = self.stretch

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/gamma": controls.discount}

    def verdict(self, controls: Controls) -> str:
        if self.episodes_left and self.stretch == 1:
            return ""
        reason = "Later rewards lag" if self.episodes_left else "The longer horizon has had its trial"
        return f"{reason}, so the discount is {controls.discount:.6g}."


@dataclass
class TerminationCost(SettingTrial):
    """An ending is only known to be a failure while longer episodes earn more. Otherwise it costs nothing."""

    name = "shaping.termination_cost"
    LEAST_EPISODES = 6
    # Between length and return: what it takes to begin charging, and to go on.
    CORRELATIONS = 0.7, 0.3

    charges: bool = False
    episodes: list[list[float]] = field(default_factory=list)

    def observe(self, seen: Played) -> bool:
        before, new = self.charges, [list(episode) for episode in seen.episodes if math.isfinite(episode[1])]
        self.episodes = (self.episodes + new)[-WATCHED_EPISODES:]
        if new and len(self.episodes) >= self.LEAST_EPISODES:
            lengths, returns = np.array(self.episodes).T
            if np.ptp(lengths):  # episodes of one length say nothing new
                related = np.ptp(returns) and np.corrcoef(lengths, returns)[0, 1] > self.CORRELATIONS[self.charges]
                self.charges = bool(related and returns.mean() > 0)
        return self.charges != before

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.termination_cost *= self.charges

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/termination_cost": controls.termination_cost}


@dataclass
class EarlyRestarts(SettingTrial):
    """They end for good once most episodes end without them, or once they are seen to hide a late reward."""

    name = "collector.episode_growth"

    on: bool = True
    cuts: list[bool] = field(default_factory=lambda: [True] * WATCHED_EPISODES)
    lowest: float = math.inf
    highest: float = -math.inf
    """Of the rewards that come before a cut would."""

    def observe(self, seen: Played) -> bool:
        if not (self.on and seen.controls.restart_frames):
            return False
        raw, early = seen.raw, seen.ages * seen.frame_skip < seen.controls.restart_frames
        self.cuts = (self.cuts + raw.truncated[raw.terminated | raw.truncated].tolist())[-WATCHED_EPISODES:]
        self.lowest = float(raw.rewards[early, 0].min(initial=self.lowest))
        self.highest = float(raw.rewards[early, 0].max(initial=self.highest))
        late, margin = raw.rewards[~early, 0], STANDS_OUT * (self.highest - self.lowest)
        hides_nothing = ((late >= self.lowest - margin) & (late <= self.highest + margin)).all()
        self.on = bool(sum(self.cuts) >= WATCHED_EPISODES / 2 and hides_nothing)
        return not self.on

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.restart_frames *= self.on

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/restart_frames": controls.restart_frames}

    def verdict(self, controls: Controls) -> str:
        return "" if self.on else "Episodes are no longer restarted early."


@dataclass
class Novelty(SettingTrial):
    """The bonus fades as episodes reach an end of their own, or find a reward. That then leads, and it distracts."""

    name = "shaping.novelty"

    timeouts: list[bool] = field(default_factory=lambda: [True] * RECENT_EPISODES)
    lowest: float = math.inf
    usual: float = math.inf

    def observe(self, seen: Played) -> bool:
        before, rewards, finds = sum(self.timeouts), seen.raw.rewards, 0
        if np.isfinite(rewards).all():
            self.lowest, self.usual = min(self.lowest, float(rewards.min())), min(self.usual, float(np.median(rewards)))
            finds = int((rewards.max(0) > self.usual + STANDS_OUT * (self.usual - self.lowest)).sum())
        self.timeouts = (self.timeouts + seen.timeouts + [False] * finds)[-RECENT_EPISODES:]
        return sum(self.timeouts) != before

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.novelty *= sum(self.timeouts) / RECENT_EPISODES

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/novelty": controls.novelty}


@dataclass
class TimeoutWaiver(Trial):
    """Costs favour caution, so they shrink by the share of recent episodes that ran out of time."""

    name = "shaping.waive_on_timeout"

    timeouts: list[bool] = field(default_factory=list)

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.algorithm.local_updates and config.shaping.waive_on_timeout

    def observe(self, seen: Played) -> bool:
        before, self.timeouts = sum(self.timeouts), (self.timeouts + seen.timeouts)[-RECENT_EPISODES:]
        return sum(self.timeouts) != before

    def adjust(self, controls: Controls, config: Config) -> None:
        share = 1 - sum(self.timeouts) / RECENT_EPISODES
        controls.termination_cost, controls.action_cost = (
            share * controls.termination_cost,
            share * controls.action_cost,
        )

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/termination_cost": controls.termination_cost, "control/action_cost": controls.action_cost}


TRAINING_TRIALS = Horizon, TerminationCost, EarlyRestarts, Novelty, TimeoutWaiver
