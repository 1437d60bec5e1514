"""Keeps best.dat. A challenger plays the seeds that the leader has played, until the two can be told apart."""

import dataclasses
from collections import deque

from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import Verdict
from hogwild.evaluation.play import Episode
from hogwild.shared.messages import Notice
from hogwild.storage import checkpoint, reading
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import (
    CLEAR_LEAD,
    LEAST_EPISODES,
    MOST_EPISODES,
    SOUND_EPISODES,
    Estimate,
    Evaluation,
    compare,
)


def score_with_requirements(
    evaluator: Evaluating, snapshot: Checkpoint, played: list[Episode], last: bool
) -> Evaluation:
    """Plays on until all are confirmed, one is missed, or no more can be afforded."""
    episodes = list(played)
    most = evaluator.episodes_for_requirements() / (1 if last else 2)
    if not episodes:
        evaluator.play(snapshot, evaluator.fresh_seeds(LEAST_EPISODES), episodes)
    while not (score := evaluator.score(episodes)).confirmed:
        count = int(min(len(episodes) / 2 + SOUND_EPISODES, most - len(episodes), evaluator.episodes_in_time()))
        if count < 1 or any(goal.judge(episodes) == Verdict.MISSED for goal in evaluator.requirements):
            break
        evaluator.play(snapshot, evaluator.fresh_seeds(count), episodes)
    return score


class BestModel:
    def __init__(self, evaluator: Evaluating) -> None:
        self.evaluator = evaluator
        self.arena = evaluator.arena
        self.settings = evaluator.config.eval
        # best.dat is the record, so a replacement or a resumed run goes on from it.
        self.model = self.leader = reading.load_if_sound(evaluator.job.best_path)
        """The leader is the last model that won outright. A later one that is within luck of it is saved instead."""
        self.leader_episodes: list[Episode] = []
        self.unheard: deque[tuple[Checkpoint, Evaluation]] = deque(maxlen=2 * LEAST_EPISODES)
        """The latest that seemed to meet their requirements, and were passed over or replaced without a test."""
        self.seeds = evaluator.fresh_seeds(MOST_EPISODES)
        self.frames_spent = 2 * self.settings.cpu_share * evaluator.shared.frames

    @property
    def score(self) -> Evaluation | None:
        return self.model.evaluation if self.model else None

    @property
    def solved(self) -> bool:
        return bool(self.score and self.score.solved)

    def save(self, snapshot: Checkpoint, score: Evaluation) -> None:
        model = dataclasses.replace(snapshot, evaluation=score, outliers=self.evaluator.outliers)
        try:
            checkpoint.save(model, self.evaluator.job.best_path)
        except OSError as error:
            if score.solved:
                raise
            self.evaluator.send(
                Notice(f"Could not save {self.evaluator.job.best_path}: {error.strerror}.", warning=True)
            )
        else:
            self.model = model

    def replace(self, snapshot: Checkpoint, score: Evaluation, episodes: list[Episode]) -> None:
        """With a new leader. Its `episodes` are those on the common seeds, if it has played any."""
        if self.model and self.score and not score.confirmed:
            self.unheard.append((self.model, self.score))
        self.save(snapshot, score)
        self.leader = snapshot
        self.leader_episodes = episodes

    def lead(self, score: Evaluation, other: Evaluation, hopeful: bool = True) -> Estimate:
        return compare(score, other, self.evaluator.return_outliers, hopeful)

    def consider(self, snapshot: Checkpoint, look: Evaluation, last: bool) -> None:
        """`look` is the score of the few episodes that every snapshot plays."""
        assert self.score and self.model
        if self.model.policies is snapshot.policies and not last:
            return
        untested = self.score.episodes < self.evaluator.episodes_for_requirements() / 2
        if last and untested and not (self.score.confirmed or self.score.shortfall):
            # It may only seem to meet them, and must not keep out a model that does.
            self.save(self.model, score_with_requirements(self.evaluator, self.model, [], last))
        lead = self.lead(look, self.score)
        # A score from a few episodes may be luck, so only a sound one turns a challenger away unheard.
        hopeless = lead.value < 0 and lead.settled and self.score.episodes >= LEAST_EPISODES and not last
        if self.solved or hopeless:
            return
        # Frames, and not seconds, are what is rationed, so that a seeded run repeats.
        frames = 2 * self.settings.cpu_share * snapshot.counters.steps - self.frames_spent
        episodes = frames / self.arena.episode_frames
        if last:
            # Fewer after each crash, or a simulator that crashes might never let the run end.
            episodes = max(episodes, 2 * self.evaluator.closing_episodes()) / 2**self.evaluator.job.life
        needed = min(max(len(self.leader_episodes), LEAST_EPISODES), self.settings.screen_episodes)
        if last or episodes >= 2 * needed - min(len(self.leader_episodes), needed):
            self._challenge(snapshot, episodes, last)
        elif lead.value > 0 and self.lead(look, self.score, hopeful=False).errors >= 2 * CLEAR_LEAD:
            self.replace(snapshot, look, [])
        elif lead.value > 0 and self.evaluator.requirements:
            self.unheard.append((snapshot, look))
        # Training leads up to a limit, so its last weights often break it where earlier ones did not.
        while last and self.unheard:
            earlier, earlier_look = self.unheard.pop()
            if self.lead(earlier_look, self.score).value > 0 and self.evaluator.episodes_in_time() >= LEAST_EPISODES:
                self._challenge(earlier, episodes, last)

    def _play(self, snapshot: Checkpoint, episodes: list[Episode], count: int) -> None:
        """Until it has played the first `count` of the common seeds."""
        played: list[Episode] = []
        self.evaluator.play(snapshot, self.seeds[len(episodes) : count], played)
        self.frames_spent += sum(episode.length for episode in played)
        episodes += sorted(played, key=lambda episode: episode.seed)

    def _challenge(self, snapshot: Checkpoint, allowed: float, last: bool) -> None:
        """`allowed` is the number of episodes that both may play together."""
        assert self.leader and self.model
        evaluator = self.evaluator
        episodes = list[Episode]()
        theirs = self.leader_episodes
        is_leader = self.leader.policies is snapshot.policies
        most = MOST_EPISODES if last and not is_leader else min(self.settings.screen_episodes, MOST_EPISODES)
        known = len(theirs)
        lead = Estimate(0)
        while not (lead.settled and len(episodes) >= 2 * LEAST_EPISODES):
            in_time = len(episodes) + evaluator.episodes_in_time() / 2
            affordable = min(allowed, (allowed + known) / 2, in_time, most)
            count = int(max(min(max(2 * len(episodes), self.settings.episodes, LEAST_EPISODES), affordable), 1))
            if count <= len(episodes):
                break
            self._play(snapshot, episodes, count)
            theirs += episodes[len(theirs) :] if is_leader else []
            self._play(self.leader, theirs, count)
            lead = self.lead(evaluator.score(episodes), evaluator.score(theirs[:count]))

        assert self.score
        if self.model.policies is self.leader.policies and len(theirs) > self.score.episodes:
            self.save(self.model, evaluator.score(theirs))
        score = evaluator.score(episodes)
        is_safer = score.shortfall < self.score.shortfall
        # Where one rare outcome would turn the result, the later model wins: training has met far more episodes.
        if not (lead.may_be_positive or is_safer):
            return
        if not score.confirmed:
            score = score_with_requirements(evaluator, snapshot, episodes, last)
            self.frames_spent += (score.episodes - len(episodes)) * score.length
        if (-score.shortfall, score.confirmed) >= (-self.score.shortfall, self.score.confirmed):
            self.save(snapshot, score)
            if lead.value >= 0 or is_safer:
                self.leader = snapshot
                self.leader_episodes = episodes
