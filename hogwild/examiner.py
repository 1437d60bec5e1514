"""The evaluator's greedy episodes, and the episode log."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator

from hogwild.checkpoint import Checkpoint
from hogwild.exam import Court, Exam
from hogwild.job import Job
from hogwild.player_util import Episode
from hogwild.shared_state import Phase, Pulse, SharedState
from hogwild.utils import Stream, format_duration, open_episode_log

RUNNING_MEAN_EPISODES = 100


class Examiner:
    """Plays snapshots on fresh seeds in the real environment, and logs every episode."""

    def __init__(self, job: Job, shared: SharedState) -> None:
        self.shared, self.pulse = shared, Pulse(shared, job.index, Phase.STOPPING)
        self.court, self.exam = Court(job, shared, self.pulse), Exam(shared)
        self.exam.close()  # a predecessor may have died with one open
        # Far above the seeds that people pass to `eval`, and low enough for numpy.random.seed.
        self.next_seed = 2**30 + job.seed(Stream.EVALUATION) % 2**31
        self.log = open_episode_log(job.log_path)
        self.recent: deque[float] = deque(maxlen=RUNNING_MEAN_EPISODES)
        self.worst = math.inf

    def play(self, snapshot: Checkpoint, count: int, helpers: int | None = None) -> Generator[Episode]:
        """Yields episodes as they end. Unless `helpers` is None, training pauses and that many workers play too."""
        seeds, self.next_seed = list(range(self.next_seed, self.next_seed + count)), self.next_seed + count
        try:
            episodes = (
                self.court.play(snapshot, seeds) if helpers is None else self._play_together(snapshot, seeds, helpers)
            )
            for episode in episodes:
                self._log(snapshot, episode)
                yield episode
        finally:
            self.exam.close()

    def _play_together(self, snapshot: Checkpoint, seeds: list[int], helpers: int) -> Iterator[Episode]:
        missing = set(seeds)

        def arrivals() -> Iterator[Episode]:
            for episode in self.exam.handed_in():
                if episode.seed in missing:
                    missing.remove(episode.seed)
                    yield episode

        self.exam.open(snapshot, seeds, helpers)
        for episode in self.court.play(snapshot, self.exam.share(seeds[0], 0)):
            self.exam.hand_in(seeds[0], episode)
            yield from arrivals()
        while missing and self.shared.phase == Phase.TRAINING and not self.shared.budget_spent:
            time.sleep(0.01)
            yield from arrivals()
        # Workers leave when the budget is spent, and their seeds are still owed.
        yield from self.court.play(snapshot, sorted(missing))

    def _log(self, snapshot: Checkpoint, episode: Episode) -> None:
        self.recent.append(episode.reward)
        self.worst = min(self.worst, episode.reward)
        self.log.info(
            f"time {format_duration(self.shared.seconds)}, steps {snapshot.counters.steps}, "
            f"episode reward {episode.reward:.2f}, episode length {episode.length}, "
            f"reward mean {sum(self.recent) / len(self.recent):.2f}"
        )
