"""Plays two models on the same new seeds, until one is clearly the better or the allowance is spent."""

from collections.abc import Callable

from hogwild.envs.outliers import Outliers
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.comparison import compare
from hogwild.storage.score import Evaluation

LEAST_EPISODES, MOST_EPISODES = 4, 1000
# What races may cost in frames, as shares of those trained. Frames, not seconds, so that a seeded run repeats.
RUNNING_SHARE, FINAL_SHARE = 0.02, 0.05
FINAL_FRAMES = (3000, 30_000)


def final_allowance(steps: int) -> float:
    least, most = FINAL_FRAMES
    return min(max(FINAL_SHARE * steps, min(least, steps / 2)), most)


class Race:
    """`scores` are kept up to date, so that a race that is cut short loses nothing."""

    def __init__(self, runner: EpisodeRunner, models: list[Checkpoint], scores: list[Evaluation]) -> None:
        self.runner, self.models, self.scores = runner, models, scores
        self.seeds = self.frames = 0

    def play(self, count: int) -> None:
        runner, (first, second) = self.runner, self.models
        with runner.without_baseline():
            sides = list(runner.play(first, count)), list(runner.play_again(second, count))
        played = [runner.score(episodes) for episodes in sides]
        self.scores = [*map(Evaluation.merge, self.scores, played)] if self.scores else played
        self.seeds += count
        self.frames += sum(episode.length for episodes in sides for episode in episodes)

    def run(self, outliers: Outliers, affordable: Callable[[], float], least: int = LEAST_EPISODES) -> None:
        """`affordable` gives the episodes that there is still room for."""
        while self.seeds < 2 * LEAST_EPISODES or not compare(self.scores[0], self.scores[1], outliers).settled:
            if (count := int(min(max(self.seeds, least), MOST_EPISODES - self.seeds, affordable() / 2))) < least:
                return
            self.play(count)
