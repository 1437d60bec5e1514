"""The score that a run ends with. The best model's own was the highest of many, so it flatters."""

from collections.abc import Iterator

from hogwild.envs.limit_scores import episodes_to_confirm
from hogwild.evaluation import race
from hogwild.evaluation.baseline import verdict
from hogwild.evaluation.episodes import Episode, limit_report, limit_reports
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.evaluation.solving import MOST_TIMES
from hogwild.shared.messages import FinalScore
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.comparison import mean_of
from hogwild.storage.score import Evaluation

LEAST_EPISODES, USUAL_EPISODES, MOST_EPISODES = 3, 20, 200
MOST_IN_BATCH, LIMIT_FRAMES = 1024, 50_000


def episodes_for_limits(runner: EpisodeRunner) -> int:
    """The most that one model's limits may be tested on. In a slow simulator, that can be too few to confirm them."""
    in_full = max(runner.shared.frames, LIMIT_FRAMES) / max(runner.episode_frames, 1)
    affordable = runner.affordable_episodes if runner.slow else in_full
    return int(min(MOST_TIMES * episodes_to_confirm(runner.job.config), affordable))


def episodes_wanted(runner: EpisodeRunner) -> int:
    return max(_episodes_for_reward(runner), episodes_for_limits(runner) // 2)


def _episodes_for_reward(runner: EpisodeRunner) -> int:
    if runner.batched:  # where a round of episodes takes no longer than one
        return max(min(runner.eval_envs.most_open, MOST_IN_BATCH), USUAL_EPISODES)
    wanted = max(race.final_allowance(runner.shared.frames) / max(runner.episode_frames, 1), USUAL_EPISODES)
    return int(max(min(wanted, runner.affordable_episodes, MOST_EPISODES), LEAST_EPISODES))


def _final(runner: EpisodeRunner, model: Checkpoint, played: Evaluation, episodes: list[Episode]) -> FinalScore:
    interval = mean_of(played, runner.return_outliers).interval
    final = FinalScore(played.mean, played.std, interval, played.episodes, played.capped, model.counters.steps)
    final.failures, final.gains_by_failing = played.failures, played.gains_by_failing
    if paired := [episode for episode in episodes if episode.baseline]:
        theirs = [episode.baseline for episode in paired if episode.baseline]
        final.baseline = verdict(runner.job.source.baseline, paired, theirs, runner.outliers)
    final.limits = {limit.text: limit_report(limit, played.limits[limit.text]) for limit in runner.eval_envs.limits}
    if len(episodes) == played.episodes:
        final.limits = limit_reports(episodes, played)
    return final


def final_scores(
    runner: EpisodeRunner, model: Checkpoint, confirmation: list[Episode], level: float
) -> Iterator[FinalScore]:
    """Yields the score after each set of episodes, so that a deadline loses only the last set.

    A solved model's is that of its `confirmation`, whose episodes did not choose it either.
    """
    solved = model.evaluation if model.evaluation and model.evaluation.solved else None
    if solved and (confirmation or not runner.job.config.baseline):
        yield _final(runner, model, solved, confirmation)
        return
    episodes: list[Episode] = []
    while (owed := episodes_wanted(runner) - len(episodes)) > 0:
        # Half of what seems to fit, since the episodes of an unfinished set are no fair sample.
        affordable = runner.shared.seconds_left / max(runner.episode_seconds, 1e-6) / 2
        if affordable < 0.6 and episodes:
            return
        with runner.unlogged():
            episodes += runner.play(model, int(max(min(owed, affordable) if runner.episode_frames else 1, 1)))
        yield _final(runner, model, solved or runner.score(episodes, level=level), episodes)
