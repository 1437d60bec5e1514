"""Everything that the processes of a run share: weights, moments, statistics, counters and signals."""

import enum
import functools
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from hogwild.algorithms import learner_class
from hogwild.config.schema import Config
from hogwild.envs.limits import limits_of
from hogwild.envs.outliers import NO_OUTLIERS, RETURN, Outliers
from hogwild.envs.spaces import PolicySpec
from hogwild.learning.controls import Controls
from hogwild.learning.rewards.rare import heeds_rare_rewards, rare_size
from hogwild.learning.rollout import Rollout, rollout_layout
from hogwild.learning.schedule import budget_share, progress_at, reward_memory, statistics_memory
from hogwild.model import outline_policy
from hogwild.nets.normalizer import Moments, pool_images, pool_rows, return_columns
from hogwild.shared import block
from hogwild.shared.block import Layout
from hogwild.shared.cells import AppendLog, Mailbox, Seqlock
from hogwild.shared.run_cells import NONFINITE_KINDS, RunCells
from hogwild.shared.trial_board import TrialBoard
from hogwild.shared_optim import moment_names
from hogwild.storage.checkpoint import Checkpoint, Counters, PolicyState
from hogwild.trials.base import Trial
from hogwild.trials.from_evaluation import EVALUATION_TRIALS
from hogwild.trials.from_training import TRAINING_TRIALS

# How long the last evaluation may run past --max-seconds.
LAST_LOOK_SECONDS = 5.0
# If it needs longer, training ends early by up to this share of that time.
MOST_CLOSING_SHARE = 0.1


class Phase(enum.IntEnum):
    TRAINING = 0
    FINISHING = 1  # the workers are done; the evaluator judges the last weights
    OUT_OF_TIME = 2  # the same, but there is no time to confirm a solve
    STOPPING = 3


class Stopped(BaseException):
    """Unwinds a child whose work is over."""


def learner_state(size: int, config: Config, saved: dict[str, Any]) -> dict[str, np.ndarray]:
    """What is kept beside `size` weights: the algorithm's own state, and what imitation has changed in them."""
    taught = {"taught": np.asarray(saved.get("taught", np.zeros(size)), np.float32)} if config.imitates else {}
    return learner_class(config).first_state(size, config, saved) | taught


def policy_layout(spec: PolicySpec, config: Config) -> Layout:
    policy = outline_policy(spec, config)
    size = sum(parameter.numel() for parameter in policy.parameters())
    layout: Layout = dict.fromkeys(("weights", *moment_names(config.optimizer)), ((size,), "float32"))
    layout["step"] = ((1,), "int64")
    for name, array in learner_state(size, config, {}).items():
        layout[f"learner.{name}"] = (array.shape, array.dtype.name)
    for name, buffer in policy.saved_buffers().items():
        layout[f"buffer.{name}"] = layout[f"confirmation_buffer.{name}"] = (
            tuple(buffer.shape),
            buffer.numpy().dtype.name,
        )
    for kind, width in (("observations", policy.observations.measured), ("returns", return_columns(config))):
        layout[kind] = ((2, 1 + Moments.packed_size(width)), "float64")
        layout[f"new_{kind}"] = ((config.ranks, 1 + Moments.packed_size(width)), "float64")
    layout |= {
        "confirmation_weights": layout["weights"],
        "confirmation_statistics": ((Moments.packed_size(policy.observations.measured),), "float64"),
    }
    if config.algorithm.shared_batch:
        slots = config.workers * config.num_envs * len(spec.agents)
        rollout = rollout_layout(policy, config.collector.num_steps, slots)
        layout |= {f"rollout.{name}": kind for name, kind in rollout.items()}
    return layout


def run_layout(specs: dict[str, PolicySpec], config: Config) -> Layout:
    layout = RunCells.layout(config)
    for index, spec in enumerate(specs.values()):
        layout |= {f"{index}/{name}": kind for name, kind in policy_layout(spec, config).items()}
    return layout


class SharedPolicy:
    """One policy's master copy."""

    def __init__(self, arrays: dict[str, np.ndarray], spec: PolicySpec, config: Config) -> None:
        self.spec, self.config = spec, config
        outline = outline_policy(spec, config)
        self.observations, self.table = outline.observations, outline.table
        self.shapes = {name: item.shape for name, item in outline.named_parameters()}
        self.buffers = {name: arrays[f"buffer.{name}"] for name in outline.saved_buffers()}
        self.confirmation_buffers = {name: arrays[f"confirmation_buffer.{name}"] for name in self.buffers}
        # A tensor that an encoder uses twice is held once, and saved under both names.
        held = {id(item): name for name, item in (*outline.named_parameters(), *outline.named_buffers())}
        self.saved_names = {name: held[id(item)] for name, item in outline.state_dict(keep_vars=True).items()}
        self.weights = arrays["weights"]
        self.learner = {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith("learner.")}
        self.confirmation_weights, self.confirmation_statistics = (
            arrays["confirmation_weights"],
            arrays["confirmation_statistics"],
        )
        self.optimizer = {name: arrays[name] for name in ("step", *moment_names(config.optimizer))}
        self.seqlocks = {kind: Seqlock(arrays[kind]) for kind in ("observations", "returns")}
        self.mailboxes = {kind: [Mailbox(row) for row in arrays[f"new_{kind}"]] for kind in self.seqlocks}
        self.rollout = (
            Rollout(*(arrays[f"rollout.{name}"] for name in Rollout._fields)) if config.algorithm.shared_batch else None
        )

    def statistics(self) -> dict[str, Moments]:
        return {kind: Moments.unpack(seqlock.read()) for kind, seqlock in self.seqlocks.items()}

    def merge_statistics(self, max_count: float | Callable[[float], float], max_returns: float = math.inf) -> None:
        """`max_count` is the most samples that statistics may weigh like, or a function of how many they hold."""
        for kind, moments in self.statistics().items():
            waiting = [packed for mailbox in self.mailboxes[kind] if (packed := mailbox.take()) is not None]
            frozen = self.config.training.load_rms_data or moments.count >= (self.config.env.freeze_after or math.inf)
            if waiting and kind == "observations" and frozen:
                self.seqlocks[kind].post(
                    functools.reduce(Moments.widened, map(Moments.unpack, waiting), moments).pack()
                )
            elif waiting:
                limit = max_count(moments.count) if callable(max_count) else max_count
                limit = min(limit, max_returns) if kind == "returns" else limit
                for packed in waiting:
                    moments = moments.merge(Moments.unpack(packed), limit)
                if kind == "observations" and self.observations.scales_images:
                    moments = pool_images(moments, self.observations)
                if kind == "observations" and self.table:
                    moments = pool_rows(moments, self.table)
                self.seqlocks[kind].post(moments.pack())

    def snapshot(self, weights: np.ndarray | None = None) -> PolicyState:
        flat = torch.from_numpy((self.weights if weights is None else weights).copy())
        pieces = flat.split([shape.numel() for shape in self.shapes.values()])
        named = {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}
        named |= {name: torch.from_numpy(array.copy()) for name, array in self.buffers.items()}
        named = {name: named[held] for name, held in self.saved_names.items()}
        optimizer = {name: torch.from_numpy(array.copy()) for name, array in self.optimizer.items()}
        learner = {name: item.item() if item.size == 1 else torch.tensor(item) for name, item in self.learner.items()}
        return PolicyState(self.spec, named, optimizer=optimizer, learner=learner, **self.statistics())

    def flatten(self, saved: PolicyState) -> np.ndarray:
        return np.concatenate([saved.weights[name].numpy().ravel() for name in self.shapes])

    def restore(self, saved: PolicyState) -> None:
        self.weights[:] = self.flatten(saved)
        for name, array in self.buffers.items():
            array[...] = saved.weights[name].numpy()
        self.seqlocks["observations"].post(saved.observations.pack())
        self.seqlocks["returns"].post(saved.returns.pack())
        first = learner_state(len(self.weights), self.config, saved.learner)
        for name, array in self.learner.items():
            array[:] = first[name]
        if saved.optimizer.keys() >= self.optimizer.keys():
            for name, array in self.optimizer.items():
                array[:] = saved.optimizer[name].numpy()


class SharedState:
    def __init__(self, descriptor: int, specs: dict[str, PolicySpec], config: Config) -> None:
        self.config, self.arrays = config, block.attach(descriptor, run_layout(specs, config))
        self.cells, self.limit_names = RunCells(self.arrays), [limit.text for limit in limits_of(config)]
        self.training_trials = TrialBoard(self.cells.training_trials, TRAINING_TRIALS, config)
        self.evaluation_trials = TrialBoard(self.cells.evaluation_trials, EVALUATION_TRIALS, config)
        self.policies = {}
        for index, (name, spec) in enumerate(specs.items()):
            prefix = f"{index}/"
            own = {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}
            self.policies[name] = SharedPolicy(own, spec, config)

    @property
    def phase(self) -> int:
        return self.cells.phase

    @property
    def frames(self) -> int:
        return int(self.cells.frames.sum() + self.cells.frames_elsewhere)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.cells.origin

    @property
    def progress(self) -> float:
        return progress_at(self.config, self.frames, self.seconds, self.recent_return, self.cells.saved_progress)

    @property
    def spent(self) -> float:
        """The share of the budget. Like progress, it does not go back when a resumed run is given more."""
        return max(budget_share(self.config, self.frames, self.seconds), self.cells.saved_spent)

    @property
    def trials(self) -> list[Trial]:
        return self.training_trials.trials + self.evaluation_trials.trials

    def controls(self) -> Controls:
        """Those that are in force now."""
        controls = Controls.scheduled(self.config, self.progress, self.frames, self.spent)
        controls.rare_size = self.rare_size
        for trial in self.trials:
            trial.adjust(controls, self.config)
        return controls

    @property
    def budget_spent(self) -> bool:
        return self.frames >= (self.config.collector.total_frames or math.inf)

    @property
    def out_of_time(self) -> bool:
        """Whether training must end now, for the last evaluation to end in time."""
        limit = self.config.training.max_seconds or math.inf
        early = max(self.cells.closing_seconds - LAST_LOOK_SECONDS / 2, 0)
        return self.seconds >= limit - min(early, MOST_CLOSING_SHARE * limit)

    @property
    def seconds_left(self) -> float:
        """Until the evaluator is stopped."""
        return (self.config.training.max_seconds or math.inf) + LAST_LOOK_SECONDS - self.seconds

    @property
    def held(self) -> bool:
        """Whether training must wait for the evaluator to take a scheduled snapshot."""
        return bool(self.frames >= self.cells.hold_at)

    def schedule_next_hold(self) -> None:
        interval = self.config.eval.interval_frames
        self.cells.hold_at = (self.frames // interval + 1) * interval if interval else math.inf

    @property
    def recent_return(self) -> float | None:
        known = self.cells.recent_return[~np.isnan(self.cells.recent_return)]
        return float(known.mean()) if len(known) else None

    @property
    def rare_size(self) -> float:
        return rare_size(self.cells.reward_sizes.sum(0)) if heeds_rare_rewards(self.config) else 0.0

    @property
    def outliers(self) -> dict[str, Outliers]:
        """All that the run has seen in training."""
        return {
            name: functools.reduce(Outliers.merge, map(Outliers._make, self.cells.outliers[:, index].tolist()))
            for index, name in enumerate((RETURN, *self.limit_names))
        }

    def add_outliers(self, outliers: dict[str, Outliers]) -> None:
        """From an earlier start or another machine. No worker here may be writing to the last row."""
        for row, name in zip(self.cells.outliers[-1], (RETURN, *self.limit_names), strict=True):
            row[:] = Outliers(*row).merge(outliers.get(name, NO_OUTLIERS))

    @property
    def env_calls(self) -> AppendLog:
        """Every method call that callbacks have asked of the training environments, pickled."""
        return AppendLog(self.cells.env_calls, self.cells.env_calls_size)

    def count_nonfinite(self, process: int, observations: int = 0, rewards: int = 0, gradients: int = 0) -> None:
        if observations or rewards or gradients:
            self.cells.nonfinite[process] += (observations, rewards, gradients)

    def merge_statistics(self) -> None:
        """Fold in the moments that workers have left. Only one process of a run may call this."""
        recent, memory = self.recent_return, math.inf if self.rare_size else reward_memory(self.config, self.frames)
        for policy in self.policies.values():
            policy.merge_statistics(lambda count: statistics_memory(self.config, count, recent), memory)

    def counters(self) -> Counters:
        nonfinite = dict(zip(NONFINITE_KINDS, self.cells.nonfinite.sum(0).tolist(), strict=True))
        cells, eval_frames = self.cells, int(self.cells.eval_frames.sum())
        return Counters(
            self.frames, self.seconds, cells.restarts, cells.resumes, nonfinite, eval_frames, cells.limit_attempts
        )

    def snapshot(self, weights: dict[str, np.ndarray] | None = None) -> Checkpoint:
        """A frozen copy of the run, optionally with other weights than the master's."""
        policies = {name: policy.snapshot(weights[name] if weights else None) for name, policy in self.policies.items()}
        state = Checkpoint(self.config, policies, self.counters(), progress=self.progress, spent=self.spent)
        state.trials = self.training_trials.states | self.evaluation_trials.states
        state.outliers, state.reward_sizes = self.outliers, self.cells.reward_sizes.sum(0).tolist()
        return state

    def restore(self, saved: Checkpoint) -> None:
        for name, policy in self.policies.items():
            policy.restore(saved.policies[name])
        counters = saved.counters
        self.cells.frames[0], self.cells.restarts, self.cells.resumes = (
            counters.steps,
            counters.restarts,
            counters.resumes,
        )
        self.cells.first_frames = counters.steps
        self.cells.turn_wanted[-1] = True  # the evaluator goes first, so that a seeded run repeats
        self.cells.nonfinite[0] = [counters.nonfinite.get(kind, 0) for kind in NONFINITE_KINDS]
        self.cells.saved_progress, self.cells.eval_frames[0] = saved.progress, counters.eval_steps
        self.cells.origin = time.monotonic() - counters.seconds
        self.cells.warm[:] = all(policy.returns.count for policy in saved.policies.values())
        self.cells.recent_return[:], self.cells.limit_attempts = np.nan, counters.limit_attempts
        self.cells.outliers[:] = NO_OUTLIERS
        self.add_outliers(saved.outliers)
        self.cells.saved_spent, self.cells.reward_sizes[-1] = saved.spent, saved.reward_sizes or 0
        self.training_trials.states = self.evaluation_trials.states = saved.trials
        self.schedule_next_hold()
