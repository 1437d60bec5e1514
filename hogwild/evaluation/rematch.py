"""Plays a run's best model against the published one, where their stored scores cannot say which is the better."""

import time

from hogwild.evaluation.evaluating import SCORE_SHARE, Evaluating
from hogwild.evaluation.play import Episode
from hogwild.player_util import ModelPlayer
from hogwild.shared.state import LAST_LOOK_SECONDS
from hogwild.storage import publishing
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import LEAST_EPISODES, MOST_EPISODES, SOUND_EPISODES, compare

# That may take the usual share of the run's time, up to these seconds.
MOST_SECONDS = 60


def rematch(evaluator: Evaluating, ours: Checkpoint) -> None:
    path, arena = evaluator.job.publish_path, evaluator.arena
    if not (path and (rival := publishing.close_rival(ours, path))):
        return
    assert ours.evaluation and rival.evaluation
    deadline = time.monotonic() + min(max(SCORE_SHARE * evaluator.shared.seconds, LAST_LOOK_SECONDS / 2), MOST_SECONDS)
    ours.config.network.code = rival.config.network.code = evaluator.config.network.code  # a file holds only names
    sides: list[tuple[Checkpoint, ModelPlayer, list[Episode]]] = [
        (item, ModelPlayer(item), []) for item in (ours, rival)
    ]
    played = 0
    while True:
        affordable = (deadline - time.monotonic()) / max(arena.episode_seconds, 1e-9) / 2
        if (count := int(min(affordable, max(played, SOUND_EPISODES), MOST_EPISODES - played))) < LEAST_EPISODES:
            return
        seeds, played = evaluator.fresh_seeds(count), played + count
        for model, player, episodes in sides:
            arena.open().encode_for(model.specs, model.config)
            episodes += arena.play_with(player, seeds)
        new, old = (evaluator.score(episodes) for _, _, episodes in sides)
        evaluator.send(publishing.Rematch((ours.evaluation, rival.evaluation), (new, old)))
        if compare(new, old, publishing.both_outliers(ours, rival)).settled:
            return
