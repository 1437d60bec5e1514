"""The real environments that a process plays greedy episodes in."""

import math
from collections.abc import Iterator, Sequence

from hogwild.envs.batches.simulator import Simulator
from hogwild.envs.creation import create_env, create_simulator
from hogwild.envs.limits import Meter, limits_of
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.spaces.action_mix import ActionTally
from hogwild.evaluation.baseline import Baseline, play_baseline
from hogwild.evaluation.batch_episodes import (
    MOST_COPIES,
    BatchBaseline,
    BatchPlayer,
    BatchPolicy,
    length_limit,
    play_batches,
)
from hogwild.evaluation.episodes import Episode, play_episodes
from hogwild.player_util import PolicySet
from hogwild.shared.heartbeat import Heartbeat
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState
from hogwild.shared.turn import Turn
from hogwild.storage.checkpoint import Checkpoint

MAX_EVAL_ENVS = 20


class EvalEnvs:
    """Real environments for greedy play, made as they are needed."""

    def __init__(self, job: Job, shared: SharedState, watch: Heartbeat) -> None:
        self.job, self.shared, self.watch, self.turn = job, shared, watch, Turn(job, shared, watch.check)
        self.envs: list[MultiAgentEnv] = []
        self.limits = limits_of(job.config)
        self.most_open = min(
            job.config.eval.num_envs or (1 if job.config.num_envs == 1 else MAX_EVAL_ENVS), MAX_EVAL_ENVS
        )
        self.tallies: dict[str, ActionTally] = {}
        """Actions since this was last cleared, by policy, if the run records them."""

    def open(self, count: int) -> list[MultiAgentEnv]:
        self.turn.take()
        while len(self.envs) < count:
            self.envs.append(env := create_env(self.job.source, self.job.config, self.watch, greedy=True))
            env.observers += [Meter(self.limits, env)] if self.limits else []
        return self.envs[:count]

    def play(self, snapshot: Checkpoint, seeds: list[int]) -> Iterator[Episode]:
        # Even batches, so that the last one is not a few stragglers.
        count = math.ceil(len(seeds) / math.ceil(len(seeds) / self.most_open)) if seeds else 0
        for env in self.open(count):
            env.frame_skip = snapshot.config.env.frame_skip  # a published model may have its own
        snapshot.config.network.encoder_code = self.job.config.network.encoder_code  # a file holds only its name
        policy_set = PolicySet(snapshot, count, self.job.device)
        self._tally_actions(policy_set)
        frames = self.frames
        try:
            yield from play_episodes(policy_set, self.envs[:count], seeds)
        finally:
            self.shared.cells.eval_frames[self.job.index] += self.frames - frames
            bad_observations = sum(policy.bad_observations for policy in policy_set.policies.values())
            self.shared.count_nonfinite(self.job.index, bad_observations, sum(env.bad_rewards for env in self.envs))
            for env in self.envs:
                env.bad_rewards = 0

    def play_randomly(self, seeds: range) -> Iterator[Episode]:
        (env,) = self.open(1)
        env.frame_skip = 1
        return play_episodes(Baseline(env, None, self.job.config.seed + seeds.start), [env], seeds)

    def play_baseline(self, seeds: list[int]) -> list[Episode]:
        return play_baseline(self.open(1)[0], self.job.source.baseline, seeds)

    def _tally_actions(self, policy_set: PolicySet) -> None:
        for name, policy in policy_set.policies.items() if self.job.config.eval.record_actions else ():
            prefix = "action" if len(policy_set.policies) == 1 else name
            policy.tally = self.tallies.setdefault(name, ActionTally(policy.policy.actions, prefix))

    @property
    def frames(self) -> int:
        return sum(env.frames for env in self.envs)

    def close(self) -> None:
        while self.envs:
            self.envs.pop().close()

    def give_back(self) -> None:
        """Under `--max-instances`, the copies were only borrowed."""
        if self.turn.applies:
            self.close()
            self.turn.release()


class EvalBatch(EvalEnvs):
    """One batched simulator in their place."""

    def __init__(self, job: Job, shared: SharedState, watch: Heartbeat) -> None:
        super().__init__(job, shared, watch)
        self.most_open = job.config.facts.batch_size or job.config.eval.num_envs or MOST_COPIES
        self.simulator: Simulator | None = None
        self.baseline: BatchBaseline | None = None
        self.played_frames = 0

    def _opened(self) -> Simulator:
        self.turn.take()
        self.simulator = self.simulator or create_simulator(
            self.job.source, self.job.config, self.most_open, self.watch
        )
        return self.simulator

    def play(self, snapshot: Checkpoint, seeds: list[int]) -> Iterator[Episode]:
        snapshot.config.network.encoder_code = self.job.config.network.encoder_code
        self._tally_actions(policy_set := PolicySet(snapshot, 1, self.job.device))
        (policy,), simulator = policy_set.policies.values(), self._opened()
        for episode in self._play_with(BatchPolicy(policy), seeds):
            self.played_frames += episode.length
            self.shared.cells.eval_frames[self.job.index] += episode.length
            self.shared.count_nonfinite(self.job.index, policy.bad_observations, simulator.bad_rewards)
            policy.bad_observations = simulator.bad_rewards = 0
            yield episode

    def play_randomly(self, seeds: range) -> Iterator[Episode]:
        return self._play_with(BatchBaseline(self._opened(), None, self.job.config.seed + seeds.start), seeds)

    def play_baseline(self, seeds: list[int]) -> list[Episode]:
        self.baseline = self.baseline or BatchBaseline(self._opened(), self.job.source.baseline, seeds[0])
        return list(self._play_with(self.baseline, seeds))

    def _play_with(self, player: BatchPlayer, seeds: Sequence[int]) -> Iterator[Episode]:
        return play_batches(player, self._opened(), seeds, length_limit(self._opened(), self.job.config), self.limits)

    @property
    def frames(self) -> int:
        return self.played_frames

    def close(self) -> None:
        if self.simulator:
            self.simulator.close()
        self.simulator = self.baseline = None
