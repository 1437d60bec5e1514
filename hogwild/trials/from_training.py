"""A3C's trials that training's own episodes decide. The first worker judges them for all."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import ActionCodec
from hogwild.learning.controls import Controls
from hogwild.learning.rollout import RECENT_EPISODES, Rollout
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.trials.base import Trial


class Played(NamedTuple):
    """One rollout, as the environments gave it."""

    raw: Rollout
    lengths: np.ndarray
    returns: np.ndarray
    """Of the episodes that ended, and were not cut."""
    timeouts: list[bool]
    """For each whole episode, whether it ran out of time."""
    age: int
    """The steps that the first slot has taken in its episode. That one is never restarted early."""
    actions: ActionCodec

    @classmethod
    def by(cls, writer: RolloutWriter) -> "Played":
        raw = writer.rollout
        uncut = (raw.terminated | raw.truncated) & raw.valid & ~writer.restarted
        age = int(writer.clock - writer.began[0])
        return cls(raw, writer.lengths[uncut], writer.returns[uncut], writer.timeouts, age, writer.policy.actions)


@dataclass
class Timescale(Trial):
    """While all episodes last equally long, only the rate of reward matters, and the policy looks far ahead.

    The horizon shrinks over the run: a far one finds slow gaits, and precise control needs a near one.
    Where episodes differ, a far horizon makes each value a guess at when its episode will end.
    """

    name = "timescale"
    HORIZONS_AN_EPISODE, LONGEST = (2, 8), 1000  # at the start of a run, and at its end

    length: int = 0
    """That of every episode, or 0 if they differ. Until one has ended, how long the first has gone on."""
    has_ended: bool = False

    @classmethod
    def applies(cls, config: Config) -> bool:
        return config.algorithm.local_updates and (config.centres_rewards or "agent.gamma" in config.training.on_trial)

    def observe(self, seen: Played) -> bool:
        before = self.length, self.has_ended
        if len(seen.lengths):
            expected = self.length if self.has_ended else int(seen.lengths[0])
            self.length, self.has_ended = expected if (seen.lengths == expected).all() else 0, True
        elif not self.has_ended:
            self.length = min(max(self.length, seen.age), self.LONGEST)
        return (self.length, self.has_ended) != before

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.common_length = self.length * self.has_ended
        if self.length and "agent.gamma" in config.training.on_trial:
            horizons = float(np.interp(controls.spent, (0, 1), self.HORIZONS_AN_EPISODE))
            controls.gamma = max(controls.gamma, 1 - horizons / min(self.length, self.LONGEST))

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/gamma": controls.gamma, "control/common_length": controls.common_length}


@dataclass
class TerminationCost(Trial):
    """An ending is only known to be a failure while longer episodes earn more. Otherwise it costs nothing."""

    name = "shaping.termination_cost"
    LEAST_EPISODES, WATCHED_EPISODES = 6, 30
    # Between length and return: what it takes to begin charging, and to go on.
    CORRELATIONS = 0.7, 0.3

    charges: bool = False
    episodes: list[list[float]] = field(default_factory=list)

    def observe(self, seen: Played) -> bool:
        before, new = self.charges, np.column_stack([seen.lengths, seen.returns])[np.isfinite(seen.returns)]
        self.episodes = (self.episodes + new[-self.WATCHED_EPISODES :].tolist())[-self.WATCHED_EPISODES :]
        if len(new) and len(self.episodes) >= self.LEAST_EPISODES:
            lengths, returns = np.array(self.episodes).T
            if np.ptp(lengths):  # episodes of one length say nothing new
                related = np.ptp(returns) and np.corrcoef(lengths, returns)[0, 1] > self.CORRELATIONS[self.charges]
                self.charges = bool(related and returns.mean() > 0)
        return self.charges != before

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.termination_cost *= self.charges

    def metrics(self, controls: Controls, config: Config) -> dict[str, float]:
        return {"control/termination_cost": controls.termination_cost}


def _charge_only_for_effort(raw: Rollout, codec: ActionCodec) -> bool:
    """Whether the rewards are all alike, or else fall with the size of the action and depend on nothing more."""
    rewards = raw.rewards[raw.valid].astype(float)
    if (rewards == rewards[:1]).all() or not np.isfinite(rewards).all():
        return bool(np.isfinite(rewards).all())
    sizes = np.abs(raw.actions[raw.valid][:, : codec.continuous].clip(-1, 1) - codec.origin)
    terms, rewards = np.hstack([np.ones((len(sizes), 1)), sizes, sizes**2]), rewards - rewards.mean()
    unexplained = rewards - terms @ np.linalg.lstsq(terms, rewards)[0]
    return bool(unexplained.std() < 0.01 * rewards.std() and rewards @ sizes.sum(1) < 0)


@dataclass
class Novelty(Trial):
    """The bonus is for a policy that the reward tells nothing. It fades with each rollout that tells it something.

    Where all have from the start, it is never paid: it would only drive a beginner away from the reward.
    """

    name = "shaping.novelty"
    ROLLOUTS = 20

    informative: int = 0
    """The rollouts in which an episode ended by itself, or in which rewards did more than charge for effort."""
    rollouts: int = 0
    """All that it has seen, counted up to `ROLLOUTS`."""

    def observe(self, seen: Played) -> bool:
        if self.informative == self.ROLLOUTS:
            return False
        tells = bool(seen.raw.terminated[seen.raw.valid].any()) or not _charge_only_for_effort(seen.raw, seen.actions)
        before = self.informative, self.rollouts
        self.informative, self.rollouts = self.informative + tells, min(self.rollouts + 1, self.ROLLOUTS)
        return (self.informative, self.rollouts) != before

    def adjust(self, controls: Controls, config: Config) -> None:
        controls.novelty *= 1 - self.informative / max(self.rollouts, self.informative, 1)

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


TRAINING_TRIALS = Timescale, TerminationCost, Novelty, TimeoutWaiver
