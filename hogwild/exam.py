"""Lends the workers' cores to a confirmation: the evaluator posts a snapshot, and helpers play part of its seeds."""

import math
import time
from collections.abc import Iterator

import numpy as np

from hogwild.action_mix import ActionTally
from hogwild.checkpoint import Checkpoint
from hogwild.environment import create_env
from hogwild.game import Game, Watch
from hogwild.job import Job
from hogwild.normalizer import Moments
from hogwild.player_util import Episode, Team, play_episodes
from hogwild.shared_state import SharedState

MAX_GAMES = 20
CLOSED = 0


class Court:
    """Real environments for greedy play, made as they are needed."""

    def __init__(self, job: Job, shared: SharedState, watch: Watch) -> None:
        self.job, self.shared, self.watch = job, shared, watch
        self.games: list[Game] = []
        self.most_open = min(job.config.eval.num_envs or (1 if job.config.num_envs == 1 else MAX_GAMES), MAX_GAMES)
        self.tallies: dict[str, ActionTally] = {}
        """Actions since this was last cleared, by policy, if the run records them."""

    def open(self, count: int) -> list[Game]:
        while len(self.games) < count:
            self.games.append(create_env(self.job.source, self.job.config, self.watch, greedy=True))
        return self.games[:count]

    def play(self, snapshot: Checkpoint, seeds: list[int]) -> Iterator[Episode]:
        # Even batches, so that the last one is not a few stragglers.
        count = math.ceil(len(seeds) / math.ceil(len(seeds) / self.most_open)) if seeds else 0
        for game in self.open(count):
            game.frame_skip = snapshot.config.env.frame_skip  # a published model may have its own
        team = Team(snapshot, count, self.job.device)
        for name, policy in team.policies.items() if self.job.config.eval.record_actions else ():
            prefix = "action" if len(team.policies) == 1 else name
            policy.tally = self.tallies.setdefault(name, ActionTally(policy.policy.actions, prefix))
        try:
            yield from play_episodes(team, self.games[:count], seeds)
        finally:
            bad_observations = sum(policy.bad_observations for policy in team.policies.values())
            self.shared.count_nonfinite(self.job.index, bad_observations, sum(game.bad_rewards for game in self.games))
            for game in self.games:
                game.bad_rewards = 0

    def close(self) -> None:
        for game in self.games:
            game.close()


class Exam:
    """One snapshot and up to `solved_episodes` seeds. The first seed names the exam, and tags each result."""

    def __init__(self, shared: SharedState) -> None:
        self.shared, self.results = shared, shared["exam_results"]

    @property
    def name(self) -> int:
        return int(self.shared["exam"][0])

    def open(self, snapshot: Checkpoint, seeds: list[int], helpers: int) -> None:
        for name, policy in self.shared.policies.items():
            saved = snapshot.policies[name]
            policy.exam_weights[:] = policy.flatten(saved)
            policy.exam_statistics[:] = saved.observations.pack()
        self.shared["exam"][1:] = helpers + 1, len(seeds)
        self.shared["exam"][0] = seeds[0]

    def close(self) -> None:
        self.shared["exam"][0] = CLOSED

    def share(self, name: int, player: int) -> list[int]:
        """The unplayed seeds that fall to a player. The evaluator is player 0, and rank r is player r + 1."""
        players, count = self.shared["exam"][1:].tolist()
        indices = range(player, count, players) if player < players else ()
        return [name + index for index in indices if self.results[index, 0] != name]

    def hand_in(self, name: int, episode: Episode) -> None:
        row = self.results[episode.seed - name]
        row[1:] = episode.reward, episode.length
        row[0] = name

    def handed_in(self) -> list[Episode]:
        rows = np.flatnonzero(self.results[:, 0] == self.name).tolist()
        return [Episode(self.name + row, {"": float(self.results[row, 1])}, int(self.results[row, 2])) for row in rows]

    def assist(self, court: Court) -> None:
        """A worker's part: play its share, if it has one, and stay off the cores until the exam closes."""
        while (name := self.name) != CLOSED:
            if seeds := self.share(name, court.job.index + 1):
                snapshot = self.shared.snapshot({key: item.exam_weights for key, item in self.shared.policies.items()})
                for key, policy in self.shared.policies.items():
                    snapshot.policies[key].observations = Moments.unpack(policy.exam_statistics)
                for episode in court.play(snapshot, seeds):
                    if self.name != name:
                        break
                    self.hand_in(name, episode)
            with court.watch:  # which notices the end of the run
                time.sleep(0.01)
