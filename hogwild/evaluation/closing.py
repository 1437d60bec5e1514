"""The saved model's last score. The best of many scores flatters, so this one is from episodes that chose nothing."""

from hogwild.evaluation.best_model import BestModel
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import LEVEL
from hogwild.evaluation.play import Episode
from hogwild.evaluation.summary import against_baseline
from hogwild.shared.messages import FinalScore
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import Evaluation, mean_of


def close(evaluator: Evaluating, best: BestModel, confirmation: Confirmation | None, may_play: bool) -> None:
    model = best.model
    score = best.score
    if not (model and score):
        return
    if model.outliers != evaluator.outliers:  # whoever scores the file later must know of all that training met
        best.save(model, score)
    if not may_play:
        return
    episodes, level = (confirmation.solving_episodes, confirmation.level) if confirmation else ([], LEVEL)
    if score.solved and (episodes or not evaluator.config.facts.baseline):
        _send(evaluator, model, score, episodes)
    else:
        while (owed := evaluator.closing_episodes() - len(episodes)) > 0:
            in_time = evaluator.episodes_in_time() if evaluator.arena.episode_frames else 1
            if episodes and in_time < 0.6:
                break
            seeds = evaluator.fresh_seeds(int(max(min(owed, in_time), 1)))
            episodes += evaluator.arena.play(model, seeds, with_baseline=True)
            _send(evaluator, model, score if score.solved else evaluator.score(episodes, level), episodes)


def _send(evaluator: Evaluating, model: Checkpoint, score: Evaluation, episodes: list[Episode]) -> None:
    final = FinalScore(score, mean_of(score, evaluator.return_outliers).interval, model.counters.steps)
    if episodes and episodes[0].baseline:
        final.baseline = against_baseline(
            evaluator.job.source.baseline, episodes, evaluator.requirements, evaluator.outliers
        )
    evaluator.send(final)
