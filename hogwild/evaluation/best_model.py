"""Keeps best.dat. A challenger plays the seeds that the leader has played, until the two can be told apart."""

import dataclasses
from collections import deque

from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import LEVEL, Verdict
from hogwild.evaluation.play import Episode
from hogwild.shared.messages import Notice
from hogwild.storage import checkpoint
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import CLEAR_LEAD, Estimate, Evaluation, compare

LEAST_EPISODES, MOST_EPISODES = 4, 2000
# The last challenge and the closing score may each cost this share of the frames trained, within these frames.
FINAL_SHARE, FINAL_FRAMES = 0.05, (3000, 30_000)
# Testing one model's requirements may cost as many frames as were trained, or this many.
REQUIREMENT_FRAMES = 50_000
MOST_UNHEARD = 4


def final_frames(steps: int) -> float:
    return min(max(FINAL_SHARE * steps, min(FINAL_FRAMES[0], steps / 2)), FINAL_FRAMES[1])


class BestModel:
    def __init__(self, evaluator: Evaluating) -> None:
        self.evaluator, self.arena, self.settings = evaluator, evaluator.arena, evaluator.config.eval
        self.model = self.leader = evaluator.saved_best()
        """The leader is the last model that won outright. A later one that is within luck of it is saved instead."""
        self.leader_episodes: list[Episode] = []
        self.provisional = False
        """Whether the best model is from before the actor learnt from rewards. Any later one then replaces it."""
        self.unheard: deque[tuple[Checkpoint, Evaluation]] = deque(maxlen=MOST_UNHEARD)
        """The latest that looked better, when testing their requirements could not be afforded."""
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
        self.save(snapshot, score)
        self.leader, self.leader_episodes = snapshot, episodes

    def lead(self, score: Evaluation, other: Evaluation, hopeful: bool = True) -> Estimate:
        return compare(score, other, self.evaluator.return_outliers, hopeful)

    def consider(self, snapshot: Checkpoint, look: Evaluation, last: bool) -> None:
        """`look` is the score of the few episodes that every snapshot plays."""
        if not self.score or (self.provisional and not self.solved):
            self.replace(snapshot, look, [])
            self.provisional = not self.evaluator.controls().moves_actor
            if not last:
                return
        assert self.score
        lead = self.lead(look, self.score)
        # A score from a few episodes may be luck, so only a sound one turns a challenger away unheard.
        hopeless = lead.value < 0 and lead.settled and self.score.episodes >= LEAST_EPISODES and not last
        if self.solved or hopeless:
            return
        # Frames, and not seconds, are what is rationed, so that a seeded run repeats.
        frames = 2 * self.settings.cpu_share * snapshot.counters.steps - self.frames_spent
        episodes = max(frames, 2 * final_frames(snapshot.counters.steps) * last) / self.arena.episode_frames
        if last:
            episodes = max(episodes, min(2 * self.settings.screen_episodes, self.evaluator.affordable_episodes()), 2)
        episodes /= 2**self.evaluator.job.life if last else 1  # or a simulator that crashes might never let it end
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
        evaluator, episodes, theirs = self.evaluator, list[Episode](), self.leader_episodes
        is_leader = self.leader.policies is snapshot.policies
        most = MOST_EPISODES if last and not is_leader else min(self.settings.screen_episodes, MOST_EPISODES)
        known, lead = len(theirs), Estimate(0)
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
        # Where one rare outcome would turn the result, the later model wins: training has met far more episodes.
        if lead.may_be_positive:
            score = self._with_requirements(snapshot, episodes, last)
            if (-score.shortfall, score.confirmed) >= (-self.score.shortfall, self.score.confirmed):
                self.save(snapshot, score)
                if lead.value >= 0:
                    self.leader, self.leader_episodes = snapshot, episodes
        elif self.score.shortfall > evaluator.score(episodes).shortfall and not self.score.confirmed:
            self.replace(snapshot, evaluator.score(episodes), episodes)

    def episodes_for_requirements(self) -> float:
        """The most that one model's may be tested on. In a slow simulator, that can be too few to confirm them."""
        evaluator = self.evaluator
        affordable = max(evaluator.shared.frames, REQUIREMENT_FRAMES) / max(self.arena.episode_frames, 1)
        if self.arena.config.facts.slow_steps:
            affordable = evaluator.affordable_episodes()
        return min(affordable, 4 * max((goal.least_episodes for goal in evaluator.requirements), default=0))

    def _with_requirements(self, snapshot: Checkpoint, episodes: list[Episode], last: bool) -> Evaluation:
        """A rare breach takes many episodes to rule out. They are played only for what may become the best model."""
        evaluator, episodes = self.evaluator, list(episodes)
        most = self.episodes_for_requirements() / (1 if last else 2)
        while not (score := evaluator.score(episodes)).confirmed:
            verdicts = [goal.judge(episodes, LEVEL) for goal in evaluator.requirements]
            count = int(min(len(episodes) / 2 + 20, most - len(episodes), evaluator.episodes_in_time()))
            if Verdict.MISSED in verdicts or count < 1:
                break
            frames = evaluator.shared.cells.eval_frames[-1]
            evaluator.play(snapshot, evaluator.fresh_seeds(count), episodes)
            self.frames_spent += evaluator.shared.cells.eval_frames[-1] - frames
        return score
