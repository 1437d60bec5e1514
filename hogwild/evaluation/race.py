"""Plays more episodes of two models, until one is clearly the better or the allowance is spent."""

from collections.abc import Callable

from hogwild.storage import ranking
from hogwild.storage.checkpoint import Checkpoint, Evaluation

LEAST_EPISODES, MOST_EPISODES = 4, 1000
# What races may cost in frames, as shares of those trained. Frames, not seconds, so that a seeded run repeats.
RUNNING_SHARE, FINAL_SHARE = 0.02, 0.05
FINAL_FRAMES = (3000, 30_000)


def final_allowance(steps: int) -> float:
    least, most = FINAL_FRAMES
    return min(max(FINAL_SHARE * steps, min(least, steps / 2)), most)


def race(
    models: list[Checkpoint],
    scores: list[Evaluation],
    play: Callable[[Checkpoint, int], Evaluation],
    affordable: Callable[[], float],
) -> None:
    """Adds to the two `scores` in place, so that a race that is cut short loses nothing."""
    while not ranking.settled(*scores):
        behind = int(scores[1].episodes < scores[0].episodes)
        played = scores[behind].episodes
        count = int(min(max(played, LEAST_EPISODES), MOST_EPISODES - played, affordable()))
        if count < LEAST_EPISODES:
            return
        scores[behind] = scores[behind].merge(play(models[behind], count))


def paired_race(
    play_both: Callable[[int], list[float]], affordable: Callable[[], float], least: int
) -> Evaluation | None:
    """`play_both` gives the first model's lead on each of so many new seeds. The same seeds cancel most luck."""
    leads: Evaluation | None = None
    while not (
        leads and leads.episodes >= 2 * LEAST_EPISODES and ranking.settled(leads, Evaluation(0, 0, MOST_EPISODES))
    ):
        played = leads.episodes if leads else 0
        count = int(min(max(played, least), MOST_EPISODES - played, affordable() / 2))
        if count < least or not (more := play_both(count)):
            break
        leads = leads.merge(Evaluation.of(more)) if leads else Evaluation.of(more)
    return leads
