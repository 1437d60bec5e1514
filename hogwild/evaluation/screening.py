"""One snapshot's episodes: a few for a look, and more if it may be the best."""

import contextlib
import dataclasses

from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.episodes import Episode
from hogwild.evaluation.final_score import episodes_for_limits
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.shared.state import Phase, Stopped
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import Evaluation


class Candidate:
    """`last` says that training is over, and these are its last weights."""

    def __init__(self, runner: EpisodeRunner, snapshot: Checkpoint, last: bool) -> None:
        self.runner, self.shared, self.config = runner, runner.shared, runner.job.config.eval
        self.snapshot, self.last, self.first_seed = snapshot, last, runner.next_seed
        self.episodes: list[Episode] = []

    def score(self) -> Evaluation:
        return self.runner.score(self.episodes)

    def play(self, count: int) -> None:
        """Until it has played `count` in all."""
        with contextlib.closing(self.runner.play(self.snapshot, max(count - len(self.episodes), 0))) as played:
            for episode in played:
                self.episodes.append(episode)
                is_old = not self.last and self.shared.frames > self.snapshot.counters.steps
                if self.shared.phase == Phase.OUT_OF_TIME and is_old:
                    raise Stopped  # the time that is left belongs to the last weights

    def look(self) -> None:
        if self.runner.batched or self.runner.job.config.limit_count:  # limits are steered by each look
            return self.play(self.config.episodes)
        self.play(1)  # which shows what an episode now costs
        self.play(int(min(self.config.episodes, self.runner.affordable_episodes)))

    def screen(self, best: BestModel, may_solve: bool) -> None:
        count: float = max(self.config.screen_episodes, self.config.episodes)
        if not may_solve:
            count = min(count, self.runner.affordable_episodes)
            count = min(count, 2 * best.score.episodes) if best.score and not self.last else count
        self.play(self._in_time(count))
        # A rare breach takes many episodes to rule out. They are played only for what may become the best model.
        while (kept := self.score()).limits_undecided:
            most = episodes_for_limits(self.runner) / (1 if self.last else 2)  # meanwhile, nothing steers the training
            count, hopeful = self._in_time(min(1.5 * kept.episodes + 20, most)), dataclasses.replace(kept, limits={})
            if count <= kept.episodes or not (best.beaten_by(hopeful) or (self.last and best.too_close_to(hopeful))):
                return
            with self.runner.without_baseline():
                self.play(count)

    def _in_time(self, count: float) -> int:
        """Half of the time that is left belongs to the final score."""
        return int(
            min(count, len(self.episodes) + self.shared.seconds_left / max(self.runner.episode_seconds, 1e-9) / 2)
        )

    def keep_fair_sample(self) -> None:
        """Short episodes end first, so of an unfinished set only an unbroken run of seeds is fair."""
        ordered = sorted(self.episodes, key=lambda episode: episode.seed)
        self.episodes = [episode for seed, episode in enumerate(ordered, self.first_seed) if episode.seed == seed]
