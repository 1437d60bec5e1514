"""The real environments in which one process plays greedy episodes."""

import time
from collections.abc import Iterator, Sequence

from hogwild.environment import scoring_envs
from hogwild.envs.batch import BatchEnv
from hogwild.envs.rule_player import RulePlayer
from hogwild.evaluation.play import Episode, Plays, play
from hogwild.player_util import ModelPlayer
from hogwild.shared.process import Process
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import SOUND_EPISODES

USUAL_BATCH = 256


class Arena:
    def __init__(self, process: Process) -> None:
        self.job = process.job.for_scoring()
        self.shared = process.shared
        self.config = self.job.config
        self.process = process
        self.index = self.job.index
        facts = self.config.facts
        self.copies = min(self.config.eval.num_envs or self.config.num_envs, SOUND_EPISODES)
        if facts.batched:
            self.copies = facts.batch_size or self.config.eval.num_envs or USUAL_BATCH
        elif facts.ignores_seed or facts.slow_steps:
            self.copies = 1
        self.envs: BatchEnv | None = None
        self.model_player = ModelPlayer(self.shared.snapshot(), "cpu")
        self.rule_player = RulePlayer(self.job.source.baseline, self.config.seed)
        self.episode_frames = self.episode_seconds = 0.0
        """What an episode has lately cost."""

    def open(self) -> BatchEnv:
        if not self.envs:
            process = self.process
            process.before_opening_envs()
            self.envs = scoring_envs(self.job.source, self.config, self.copies, process.extensions, process.heartbeat)
            self.envs.encode_for(self.job.specs, self.config)
        return self.envs

    def close(self) -> None:
        envs = self.envs
        self.envs = None
        if envs:
            self.process.close(envs)

    def play_with(self, player: Plays, seeds: Sequence[int]) -> Iterator[Episode]:
        envs = self.open()
        cells = self.shared.cells
        bad_rewards = envs.bad_rewards
        bad_observations = self.model_player.bad_observations
        try:
            for episode in play(player, envs, seeds):
                cells.eval_frames[self.index] += episode.length
                yield episode
        finally:
            bad_observations = self.model_player.bad_observations - bad_observations
            cells.nonfinite[self.index, :2] += bad_observations, envs.bad_rewards - bad_rewards

    def play(self, snapshot: Checkpoint, seeds: Sequence[int], with_baseline: bool = False) -> Iterator[Episode]:
        """Yields the episodes of one of this run's snapshots as they end."""
        began = time.monotonic()
        frames = 0
        theirs = {}
        if with_baseline and self.config.facts.baseline:
            theirs = {episode.seed: episode for episode in self.play_with(self.rule_player, seeds)}
        self.model_player.load(snapshot)
        for count, episode in enumerate(self.play_with(self.model_player, seeds), 1):
            episode.baseline = theirs.get(episode.seed)
            frames += episode.length
            self.episode_frames = frames / count
            self.episode_seconds = (time.monotonic() - began) / count
            yield episode
