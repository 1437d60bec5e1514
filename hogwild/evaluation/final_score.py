"""The score that a run ends with. The best model's own was the highest of many, so it flatters."""

from collections.abc import Iterator

from hogwild.envs.limits import episodes_to_confirm
from hogwild.evaluation import race
from hogwild.evaluation.baseline import comparison
from hogwild.evaluation.episodes import Episode, limit_reports, score
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.scores import mean_interval
from hogwild.evaluation.solving import MOST_TIMES
from hogwild.shared.messages import FinalScore
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import SPOILT_SCORE

LEAST_EPISODES, USUAL_EPISODES, MOST_EPISODES = 3, 20, 200
# The usual number is played if it costs no more than these frames, or a quarter of those trained.
CHEAP_FRAMES, USUAL_SHARE = 5000, 0.25
SLOW_SHARE, MOST_IN_BATCH = 0.1, 1024
LIMIT_FRAMES = 50_000


def episodes_for_limits(runner: EpisodeRunner) -> int:
    """The most that one model's limits may be tested on. In a slow simulator, that can be too few to confirm them."""
    needed, frames = episodes_to_confirm(runner.job.config), max(runner.episode_frames, 1)
    affordable = (
        SLOW_SHARE * runner.shared.frames if runner.slow else max(runner.shared.frames, LIMIT_FRAMES)
    ) / frames
    return int(min(MOST_TIMES * needed, affordable))


def episodes_wanted(runner: EpisodeRunner) -> int:
    return max(_episodes_for_reward(runner), episodes_for_limits(runner) // 2)


def _episodes_for_reward(runner: EpisodeRunner) -> int:
    if runner.batched:  # where a round of episodes takes no longer than one
        return max(min(runner.eval_envs.most_open, MOST_IN_BATCH), USUAL_EPISODES)
    steps, frames = runner.shared.frames, max(runner.episode_frames, 1)
    usual = min(USUAL_EPISODES * frames, max(USUAL_SHARE * steps, CHEAP_FRAMES))
    allowance = SLOW_SHARE * steps if runner.slow else max(race.final_allowance(steps), usual)
    return int(min(max(allowance / frames, LEAST_EPISODES), MOST_EPISODES))


def _interval(rewards: list[float], worst: float) -> tuple[float, float] | None:
    """If all scores are equal, up to 3 in n episodes could still be as bad as the run's worst (the rule of three)."""
    if (
        (interval := mean_interval(rewards))
        or len(rewards) < LEAST_EPISODES
        or min(rewards) <= max(worst, SPOILT_SCORE)
    ):
        return interval
    return min(rewards) - 3 / len(rewards) * (min(rewards) - worst), max(rewards)


def final_scores(runner: EpisodeRunner, model: Checkpoint) -> Iterator[FinalScore]:
    """Yields the score after each set of episodes, so that a deadline loses only the last set."""
    episodes: list[Episode] = []
    while (owed := episodes_wanted(runner) - len(episodes)) > 0:
        # Half of what seems to fit, since the episodes of an unfinished set are no fair sample.
        affordable = runner.shared.seconds_left / max(runner.episode_seconds, 1e-6) / 2
        if affordable < 0.6 and episodes:
            return
        with runner.unlogged():
            episodes += runner.play(model, int(max(min(owed, affordable) if runner.episode_frames else 1, 1)))
        played, rewards = score(episodes), [episode.reward for episode in episodes]
        interval = _interval(rewards, runner.worst)
        final = FinalScore(played.mean, played.std, interval, played.episodes, played.capped, model.counters.steps)
        if theirs := [episode.baseline for episode in episodes if episode.baseline]:
            final.baseline = comparison(runner.job.source.baseline, episodes, theirs)
        final.limits = limit_reports(episodes)
        yield final
