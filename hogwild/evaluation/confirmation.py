"""Lends the workers' cores to a confirmation: the evaluator posts a snapshot, and helpers play part of its seeds."""

import time

import numpy as np

from hogwild.evaluation.episodes import Episode
from hogwild.evaluation.eval_envs import EvalEnvs
from hogwild.nets.normalizer import Moments
from hogwild.shared.state import SharedState
from hogwild.storage.checkpoint import Checkpoint

CLOSED = 0
# Of an episode, beside its return.
PASSED_ON = {
    "length": int,
    "decisions": int,
    "hit_limit": bool,
    "terminated": bool,
    "last_reward": float,
    "earlier_squares": float,
}


class Confirmation:
    """One snapshot and up to `solved_episodes` seeds. The first seed names the confirmation, and tags each result."""

    def __init__(self, shared: SharedState) -> None:
        self.shared, self.results = shared, shared.cells.confirmation_results

    @property
    def name(self) -> int:
        return int(self.shared.cells.confirmation[0])

    def open(self, snapshot: Checkpoint, seeds: list[int], helpers: int) -> None:
        for name, policy in self.shared.policies.items():
            saved = snapshot.policies[name]
            policy.confirmation_weights[:] = policy.flatten(saved)
            policy.confirmation_statistics[:] = saved.observations.pack()
            for key, array in policy.confirmation_buffers.items():
                array[...] = saved.weights[key].numpy()
        self.shared.cells.confirmation[1:] = helpers + 1, len(seeds)
        self.shared.cells.confirmation[0] = seeds[0]

    def close(self) -> None:
        self.shared.cells.confirmation[0] = CLOSED

    def share(self, name: int, player: int) -> list[int]:
        """The unplayed seeds that fall to a player. The evaluator is player 0, and rank r is player r + 1."""
        players, count = self.shared.cells.confirmation[1:].tolist()
        indices = range(player, count, players) if player < players else ()
        return [name + index for index in indices if self.results[index, 0] != name]

    def submit(self, name: int, episode: Episode) -> None:
        row = self.results[episode.seed - name]
        row[1:] = episode.reward, *(getattr(episode, field) for field in PASSED_ON)
        row[0] = name

    def submitted(self) -> list[Episode]:
        rows = np.flatnonzero(self.results[:, 0] == self.name).tolist()
        episodes = []
        for row, (_, reward, *values) in zip(rows, self.results[rows].tolist(), strict=True):
            fields = {field: kind(value) for (field, kind), value in zip(PASSED_ON.items(), values, strict=True)}
            episodes.append(Episode(self.name + row, {"": reward}, **fields))
        return episodes

    def assist(self, eval_envs: EvalEnvs) -> None:
        """A worker's part: play its share, if any, and stay off the cores until the confirmation closes."""
        while (name := self.name) != CLOSED:
            if seeds := self.share(name, eval_envs.job.index + 1):
                snapshot = self.shared.snapshot(
                    {key: item.confirmation_weights for key, item in self.shared.policies.items()}
                )
                for key, policy in self.shared.policies.items():
                    snapshot.policies[key].observations = Moments.unpack(policy.confirmation_statistics)
                    for buffer, array in policy.confirmation_buffers.items():
                        snapshot.policies[key].weights[buffer].numpy()[...] = array
                for episode in eval_envs.play(snapshot, seeds):
                    if self.name != name:
                        break
                    self.submit(name, episode)
            with eval_envs.watch:  # which notices the end of the run
                time.sleep(0.01)
