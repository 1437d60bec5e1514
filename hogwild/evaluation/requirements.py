"""Tests the requirements of a model that may become the best. A rare breach takes many episodes to rule out."""

from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import Verdict
from hogwild.evaluation.play import Episode
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import LEAST_EPISODES, SOUND_EPISODES, Evaluation


def score_with_requirements(
    evaluator: Evaluating, snapshot: Checkpoint, played: list[Episode], last: bool
) -> Evaluation:
    """Plays on until all are confirmed, one is missed, or no more can be afforded."""
    episodes, most = list(played), evaluator.episodes_for_requirements() / (1 if last else 2)
    if not episodes:
        evaluator.play(snapshot, evaluator.fresh_seeds(LEAST_EPISODES), episodes)
    while not (score := evaluator.score(episodes)).confirmed:
        count = int(min(len(episodes) / 2 + SOUND_EPISODES, most - len(episodes), evaluator.episodes_in_time()))
        if count < 1 or any(goal.judge(episodes) == Verdict.MISSED for goal in evaluator.requirements):
            break
        evaluator.play(snapshot, evaluator.fresh_seeds(count), episodes)
    return score
