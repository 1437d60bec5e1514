"""The evaluator process: it syncs with the shared weights, plays them, compares them with the best, and saves."""

import contextlib
import math
import time
from collections.abc import Callable

import numpy as np

from hogwild.envs.spaces.action_mix import ActionTally
from hogwild.evaluation.best_model import BestModel, final_frames
from hogwild.evaluation.confirmation import Confirmation
from hogwild.evaluation.evaluating import Evaluating
from hogwild.evaluation.goals import LEVEL
from hogwild.evaluation.play import Episode, info_means
from hogwild.evaluation.rematch import rematch
from hogwild.evaluation.summary import against_baseline
from hogwild.shared.job import Job
from hogwild.shared.messages import Evaluated, FinalScore
from hogwild.shared.state import Phase, SharedState, Stopped
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import Evaluation, mean_of
from hogwild.utils import Stream, make_gpu_repeatable, seed_globals, usable_cores

# A look is taken to cost at least this, so that cheap ones do not come all the time.
LEAST_LOOK_SECONDS = 0.02
# A run is promising once it has come this far from its worst score towards the threshold. Looks then come more often.
PROMISING, PROMISING_BOOST = 0.8, 4
CLOSING_EPISODES = (3, 20, 200)  # the least, the usual number and the most


def test(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    seed_globals(job.seed(Stream.GLOBALS))
    make_gpu_repeatable(job.device)
    evaluator = Evaluator(job, shared, send)
    with contextlib.closing(evaluator.arena), contextlib.suppress(Stopped):
        evaluator.run()


class Evaluator(Evaluating):
    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        super().__init__(job, shared, send)
        self.settings, self.best = self.config.eval, BestModel(self)
        seeks = self.settings.stop_when_solved or self.settings.check_solved
        self.confirmation = Confirmation(self) if seeks else None
        self.solving_episodes: list[Episode] = []
        self.rule_rewards: list[float] = []
        self.born_after_training = shared.cells.phase != Phase.TRAINING
        self.share = min(self.settings.cpu_share * usable_cores(), 1.0)
        self.judged_steps, self.latest_mean, self.look_seconds = -1, -math.inf, 0.0
        # If an extension steers training from here, training waits for each look, so that a seeded run repeats.
        self.steers = bool(self.owned["evaluator"])

    def run(self) -> None:
        last = False
        while not (last or (self.best.solved and self.settings.stop_when_solved)):
            snapshot, last = self.sync()
            if snapshot.counters.steps != self.judged_steps or (last and not self.best.score):
                self.judge(snapshot, last)
            if not (
                self.random_play or self.best.solved or self.shared.cells.phase >= Phase.OUT_OF_TIME or self.job.life
            ):
                self.measure_random_play()
            for extension in self.extensions:
                extension.while_waiting()
            if self.steers:
                self.shared.schedule_next_hold()
        self.close()

    def sync(self) -> tuple[Checkpoint, bool]:
        """Waits until a look is due, and freezes the weights and the statistics. Also says if they are the last."""
        began, cells = time.monotonic(), self.shared.cells
        while cells.phase == Phase.TRAINING and not self._is_due(time.monotonic() - began):
            if self.averager.error:
                raise self.averager.error
            time.sleep(0.005 if self.settings.interval_frames else 0.05)
        self.heartbeat.check()
        last, snapshot = cells.phase != Phase.TRAINING, self.shared.snapshot(self.averager.averages)
        self.outliers, self.interruptible = snapshot.outliers, not last
        if not self.steers:
            self.shared.schedule_next_hold()
        return snapshot, last

    def _is_due(self, rested: float) -> bool:
        """The evaluator leaves most of the cores, and of a slow simulator's steps, to training."""
        shared, settings, frames = self.shared, self.settings, self.shared.frames
        if shared.budget_spent:  # the last weights get the fuller, final evaluation
            return False
        if settings.interval_frames:
            return frames >= shared.cells.hold_at
        if frames <= max(self.judged_steps, self.config.env.warmup_steps):
            return False
        share = self.share * (PROMISING_BOOST if self._is_promising() else 1)
        has_rested = rested >= max(self.look_seconds, LEAST_LOOK_SECONDS) * (1 / share - 1)
        if not settings.step_share:
            return has_rested
        spent = shared.cells.eval_frames.sum() - sum(episode.length for episode in self.random_episodes)
        # However dear a look is, the last one must not get so old that it says nothing of the run.
        is_stale = frames >= 2 * self.judged_steps > 0
        return is_stale or (spent <= settings.step_share * frames and (has_rested or self.config.facts.slow_steps))

    def _is_promising(self) -> bool:
        threshold, recent = self.settings.solved_reward, self.shared.recent_return
        if threshold is None or not self.confirmation or self.best.solved:
            return False
        worst = min(self.worst, threshold)
        return max(self.latest_mean, -math.inf if recent is None else recent) >= worst + PROMISING * (threshold - worst)

    def judge(self, snapshot: Checkpoint, last: bool) -> None:
        """Every snapshot plays a few fresh episodes. It may then be confirmed as solved, or challenge the best."""
        episodes: list[Episode] = []
        began, first_seed, self.judged_steps = time.monotonic(), self.next_seed, snapshot.counters.steps
        tallies = self._tally_actions()
        try:
            self.play(
                snapshot, self.fresh_seeds(1 if self.arena.open().can_pause else self.settings.episodes), episodes, True
            )
            count = (
                self.settings.episodes if self.requirements else min(self.settings.episodes, self.affordable_episodes())
            )
            self.play(snapshot, self.fresh_seeds(max(int(count) - len(episodes), 0)), episodes, with_baseline=True)
        except Stopped:
            # Short episodes end first, so of an unfinished set only an unbroken run of seeds is fair.
            episodes.sort(key=lambda episode: episode.seed)
            episodes = [episode for seed, episode in enumerate(episodes, first_seed) if episode.seed == seed]
        self.arena.model_player.watchers, self.look_seconds = [], time.monotonic() - began
        if not episodes:
            return self.heartbeat.check()

        look, metrics = self.score(episodes), dict[str, float]()
        self.latest_mean = look.mean
        try:
            if not self.best.score:
                self.best.consider(snapshot, look, last=False)
            for extension in self.extensions:
                metrics |= extension.after_evaluation(episodes) or {}
            self.post_states()
            if not (self.confirmation and self._solves(self.confirmation, snapshot, episodes, last)):
                self.best.consider(snapshot, look, last)
        except Stopped:
            self.heartbeat.check()
        finally:
            self._report(snapshot, episodes, look, metrics, tallies)
        if (
            self.solving_episodes
            and self.best.model
            and self.best.model.policies is snapshot.policies
            and self.best.score
        ):
            self._report(snapshot, self.solving_episodes, self.best.score, {}, [])
        self.shared.cells.healthy_frames[-1] = self.shared.cells.eval_frames[-1]
        self.shared.cells.closing_seconds = self.arena.episode_seconds * (
            self.settings.screen_episodes + self._closing_episodes()
        )

    def _solves(self, confirmation: Confirmation, snapshot: Checkpoint, episodes: list[Episode], last: bool) -> bool:
        confirmation.solved_reward = self.best.score.mean if self.best.score and self.best.solved else -math.inf
        # An attempt that fails makes the next ones harder, so a few more episodes must agree first.
        screen = list(episodes)
        while confirmation.within_reach(snapshot, screen, last):
            if len(screen) >= self.settings.screen_episodes:
                fresh, fair, solved = confirmation.confirm(snapshot, screen, last)
                if solved:
                    score, self.solving_episodes = self.score(fresh, confirmation.last_level), fresh
                    score.solved = True
                    self.best.replace(snapshot, score, [])
                elif fair and self.best.model and self.best.model.policies is snapshot.policies:
                    self.best.save(snapshot, self.score(fresh))  # best.dat must not keep a score that these have belied
                return solved
            self.play(
                snapshot, self.fresh_seeds(self.settings.screen_episodes - len(screen)), screen, with_baseline=True
            )
        return False

    def _tally_actions(self) -> list[ActionTally]:
        policies = self.arena.model_player.policies if self.settings.record_actions else {}
        tallies = {
            name: ActionTally(item.policy.actions, name if len(policies) > 1 else "action")
            for name, item in policies.items()
        }
        self.arena.model_player.watchers = [lambda name, _, actions: tallies[name].add(actions)] if tallies else []
        return list(tallies.values())

    def _report(
        self,
        snapshot: Checkpoint,
        episodes: list[Episode],
        score: Evaluation,
        more: dict[str, float],
        tallies: list[ActionTally],
    ) -> None:
        metrics = {
            "reward_sum": score.mean,
            "reward_std": score.std,
            "episode_length": score.length,
            "episodes": score.episodes,
            "failure_share": score.failures / score.episodes,
            "solved": int(score.solved),
            "snapshot_steps": snapshot.counters.steps,
            "snapshot_seconds": round(snapshot.counters.seconds, 3),
        }
        metrics |= {f"info/{key}": mean for key, mean in info_means(episodes).items()}
        if score.capped:
            metrics["capped_episodes"] = score.capped
        if score.lead:
            metrics["lead"] = score.lead[0]
        if self.best.model and self.best.score:
            metrics |= {"best_reward": self.best.score.mean, "best_steps": self.best.model.counters.steps}
        for name, spec in self.job.specs.items() if len(self.job.specs) > 1 else ():
            if own := [
                value for item in episodes for agent, value in item.agent_rewards.items() if agent in spec.agents
            ]:
                metrics[f"{name}/reward_sum"] = float(np.mean(own))
        if theirs := [episode.baseline.reward for episode in episodes if episode.baseline]:
            self.rule_rewards += theirs
            more = more | {"baseline/reward_mean": float(np.mean(self.rule_rewards))}
        actions = [dimension for tally in tallies for dimension in tally.dimensions()]
        self.send(
            Evaluated(
                snapshot.counters.steps, score, {f"eval/{key}": item for key, item in metrics.items()} | more, actions
            )
        )

    def _closing_episodes(self) -> int:
        least, usual, most = CLOSING_EPISODES
        wanted = min(max(final_frames(self.shared.frames) / max(self.arena.episode_frames, 1), usual), most)
        if self.arena.config.facts.batched:  # where a round of episodes takes no longer than one
            wanted = max(self.arena.copies, usual)
        return int(max(min(wanted, self.affordable_episodes()), least, self.best.episodes_for_requirements() / 2))

    def close(self) -> None:
        """The best of many scores flatters. So the closing score comes from episodes that had no part in the choice."""
        model, score = self.best.model, self.best.score
        if not (model and score):
            return
        if model.outliers != self.outliers:  # whoever scores the file later must know of all that training met
            self.best.save(model, score)
        # If an environment keeps killing this process, these episodes must not be tried for ever.
        if self.job.life and self.born_after_training:
            return
        episodes = self.solving_episodes
        if score.solved and (episodes or not self.config.facts.baseline):
            self._send_final(model, score, episodes)
        else:
            level = self.confirmation.level if self.confirmation else LEVEL
            while (owed := self._closing_episodes() - len(episodes)) > 0 and (
                self.episodes_in_time() > 0.6 or not episodes
            ):
                count = int(max(min(owed, self.episodes_in_time()), 1)) if self.arena.episode_frames else 1
                episodes += self.arena.play(model, self.fresh_seeds(count), with_baseline=True)
                self._send_final(model, score if score.solved else self.score(episodes, level), episodes)
        if self.judged_steps >= 0:
            rematch(self, model)

    def _send_final(self, model: Checkpoint, score: Evaluation, episodes: list[Episode]) -> None:
        interval = mean_of(score, self.return_outliers).interval
        final = FinalScore(score.mean, score.std, interval, score.episodes, score.capped, model.counters.steps)
        final.requirements, final.failures, final.gains_by_failing = (
            score.requirements,
            score.failures,
            score.gains_by_failing,
        )
        if episodes and episodes[0].baseline:
            final.baseline = against_baseline(self.job.source.baseline, episodes, self.requirements, self.outliers)
        self.send(final)
