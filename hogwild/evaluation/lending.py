"""Lends the workers' cores to a confirmation. The evaluator posts a snapshot, and each helper plays some seeds."""

import io
import pickle
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from hogwild.environment import choose_backend
from hogwild.evaluation.arena import Arena
from hogwild.evaluation.play import Episode
from hogwild.machine import usable_cores
from hogwild.shared.cells import LONGEST_PAUSE, Mailbox
from hogwild.shared.process import Process
from hogwild.shared.state import Phase
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import SOUND_EPISODES


def helper_count(arena: Arena) -> int | None:
    """How many workers are to play, or None if training goes on meanwhile."""
    config = arena.config
    facts = config.facts
    if not config.eval.stop_when_solved or config.algorithm.shared_batch:
        return None
    # A helper opens copies beside those that it trains on, and a simulator may not allow that.
    scarce = (config.eval.num_envs or config.num_envs == 1) and choose_backend(arena.job.source, config) == "gymnasium"
    if scarce or config.cluster.address or facts.ignores_seed or facts.batched:
        return 0
    return min(config.ranks, usable_cores() - 1)


def play_together(arena: Arena, snapshot: Checkpoint, seeds: Sequence[int], helpers: int) -> Iterator[Episode]:
    """The evaluator's part. Training waits until this generator ends or is closed."""
    shared = arena.shared
    missing = set(seeds)
    mailboxes = [Mailbox(row) for row in shared.cells.lent_episodes[:helpers]]

    def arrivals() -> Iterator[Episode]:
        for message in filter(None, (mailbox.take() for mailbox in mailboxes)):
            for episode in pickle.loads(message):
                if episode.seed in missing:
                    missing.remove(episode.seed)
                    yield episode

    policies = {name: replace(saved, optimizer={}, learner={}) for name, saved in snapshot.policies.items()}
    torch.save((seeds, helpers + 1, policies), message := io.BytesIO())
    Mailbox(shared.cells.lent_model).write(message.getvalue())
    shared.cells.confirming = seeds[0]
    try:
        for episode in arena.play(snapshot, seeds[:: helpers + 1], with_baseline=True):
            missing.remove(episode.seed)
            yield episode
            yield from arrivals()
        while missing and shared.cells.phase == Phase.TRAINING and not shared.budget_spent:
            time.sleep(LONGEST_PAUSE)
            yield from arrivals()
        # Workers leave when the budget is spent, and their seeds are still owed.
        yield from arena.play(snapshot, sorted(missing), with_baseline=True)
    finally:
        shared.cells.confirming = 0


class Helper:
    """A worker's part. A replacement plays its share again, and the evaluator ignores what it already has."""

    def __init__(self, worker: Process) -> None:
        self.worker = worker
        self.cells = worker.shared.cells
        self.arena: Arena | None = None
        self.played = 0
        """The first seed of the last confirmation that it helped with."""

    def assist(self) -> None:
        """Plays its share, if it has one, and stays off the cores until the confirmation ends."""
        while name := self.cells.confirming:
            message = Mailbox(self.cells.lent_model).read() if name != self.played else None
            if message and (lent := torch.load(io.BytesIO(message), weights_only=False))[0][0] == name:
                seeds, players, policies = lent
                self.played = name
                own = self.worker.job.index + 1
                if own < players:
                    self._play(seeds[own::players], Checkpoint(self.worker.config, policies))
            self.worker.heartbeat.check()
            time.sleep(LONGEST_PAUSE)

    def _play(self, seeds: range, snapshot: Checkpoint) -> None:
        self.arena = self.arena or Arena(self.worker)
        mailbox = Mailbox(self.cells.lent_episodes[self.worker.job.index])
        unsent: list[Episode] = []

        def offer() -> None:
            if unsent and not mailbox.header[0]:
                mailbox.write(pickle.dumps(unsent[:SOUND_EPISODES]))
                del unsent[:SOUND_EPISODES]

        for episode in self.arena.play(snapshot, seeds, with_baseline=True):
            if self.cells.confirming != self.played:
                return
            unsent.append(episode)
            offer()
        while unsent and self.cells.confirming == self.played:
            self.worker.heartbeat.check()
            time.sleep(LONGEST_PAUSE)
            offer()

    def close(self) -> None:
        if self.arena:
            self.arena.close()
