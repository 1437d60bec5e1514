"""Everything that the processes of a run share: weights, moments, statistics, counters and signals."""

import contextlib
import enum
import functools
import io
import math
import pickle
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hogwild import block
from hogwild.algorithms.algorithm import Controls, Rollout
from hogwild.config.schema import Config
from hogwild.envs.batch import Watch
from hogwild.envs.checks.probes import FEW_COPIES_REMEDY
from hogwild.envs.spaces import PolicySpec
from hogwild.model import outline_policy
from hogwild.nets.normalizer import Moments, Statistics, rare_size
from hogwild.shared.cells import Board, Mailbox
from hogwild.shared.layout import NONFINITE_KINDS, STATE_OWNERS, outlier_names, run_layout
from hogwild.shared_optim import moment_names
from hogwild.storage.checkpoint import Checkpoint, Counters, PolicyState
from hogwild.storage.score import Outliers

# How long the last evaluation may run past --max-seconds.
LAST_LOOK_SECONDS = 5.0
# The training return is the mean of this many episodes of each of two workers. More workers share them out.
RECENT_EPISODES = 10
# Rare rewards widen the spread that all are divided by. So the entropy bonus is cut to this over their size.
RARE_ENTROPY = 100


class Phase(enum.IntEnum):
    TRAINING = 0  # as new memory reads
    FINISHING = enum.auto()  # the workers are done; the evaluator judges the last weights
    OUT_OF_TIME = enum.auto()  # the same, but there is no time to confirm a solve
    STOPPING = enum.auto()


class Stopped(BaseException):
    """Unwinds a child whose work is over."""


class Cells:
    """The arrays of `layout.py` as attributes. One that holds a single number reads as that number."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        vars(self).update({name: array for name, array in arrays.items() if array.ndim}, arrays=arrays)

    def __getattr__(self, name: str) -> Any:
        return self.arrays[name].item()

    def __setattr__(self, name: str, value: Any) -> None:
        self.arrays[name][...] = value


class SharedPolicy:
    """One policy's master copy."""

    def __init__(self, arrays: dict[str, np.ndarray], spec: PolicySpec, config: Config) -> None:
        self.spec = spec
        self.config = config
        self.weights = arrays["weights"]
        outline = outline_policy(spec, config)
        self.shapes = {name: item.shape for name, item in outline.named_parameters()}
        self.buffers = {name: arrays[f"buffer.{name}"] for name in outline.saved_buffers()}
        # A tensor that an encoder uses twice is held once, and saved under both names.
        held = {id(item): name for name, item in (*outline.named_parameters(), *outline.named_buffers())}
        self.saved_names = {name: held[id(item)] for name, item in outline.state_dict(keep_vars=True).items()}
        self.learner = block.group(arrays, "learner.")
        self.optimizer = {name: arrays[name] for name in ("step", *moment_names(config.optimizer))}
        self.boards = {kind: Board(arrays[kind]) for kind in ("observations", "returns")}
        self.mailboxes = {kind: [Mailbox(row) for row in arrays[f"new_{kind}"]] for kind in self.boards}
        self.rollout: Any = Rollout(**parts) if (parts := block.group(arrays, "rollout.")) else None

    def statistics(self) -> Statistics:
        return {kind: pickle.loads(board.read()) for kind, board in self.boards.items()}

    def take_moments(self, kind: str) -> list[Moments]:
        """Those that the workers have left."""
        return [pickle.loads(packed) for mailbox in self.mailboxes[kind] if (packed := mailbox.take())]

    def merge_statistics(self) -> None:
        for kind, moments in self.statistics().items():
            waiting = self.take_moments(kind)
            frozen = self.config.training.load_rms_data or moments.count >= (self.config.env.freeze_after or math.inf)
            for new in waiting:
                merged = moments.merge(new)
                if frozen and kind == "observations":  # only the ranges still grow
                    moments = replace(moments, ranges=merged.ranges, ranged=merged.ranged)
                else:
                    moments = replace(merged, count=min(merged.count, new.memory))
            if waiting:
                self.boards[kind].post(pickle.dumps(moments))

    def snapshot(self, weights: np.ndarray | None) -> PolicyState:
        flat = torch.from_numpy((self.weights if weights is None else weights).copy())
        pieces = flat.split([shape.numel() for shape in self.shapes.values()])
        named = {name: piece.view(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}
        named |= {name: torch.tensor(array) for name, array in self.buffers.items()}
        named = {name: named[held] for name, held in self.saved_names.items()}
        optimizer = {name: torch.tensor(array) for name, array in self.optimizer.items()}
        learner = {name: item.item() if item.size == 1 else torch.tensor(item) for name, item in self.learner.items()}
        return PolicyState(self.spec, named, optimizer=optimizer, learner=learner, **self.statistics())


class SharedState:
    def __init__(self, descriptor: int, specs: dict[str, PolicySpec], config: Config) -> None:
        self.config = config
        arrays = block.attach(descriptor, run_layout(specs, config))
        self.cells: Any = Cells(arrays)
        self.env_calls = Board(arrays["env_calls"])
        self.boards = dict(zip(STATE_OWNERS, map(Board, arrays["states"]), strict=True))
        self.outlier_names = outlier_names(config)
        self.recent_episodes = math.ceil(RECENT_EPISODES / max(config.workers / 2, 1))
        self.scheduled = config.scheduled
        self.schedules_noise = config.algorithm.local_updates
        self.most_frames = config.most_frames
        self.most_seconds = config.most_seconds
        self.policies = {
            name: SharedPolicy(block.group(arrays, f"{index}/"), spec, config)
            for index, (name, spec) in enumerate(specs.items())
        }

    @property
    def frames(self) -> int:
        return int(self.cells.frames.sum() + self.cells.frames_elsewhere)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.cells.origin

    @property
    def seconds_left(self) -> float:
        """Until the evaluator is stopped."""
        return self.most_seconds + LAST_LOOK_SECONDS - self.seconds

    @property
    def budget_spent(self) -> bool:
        return self.frames >= self.most_frames

    @property
    def held(self) -> bool:
        """Whether training must wait for the evaluator to take a scheduled snapshot, or for the callbacks."""
        return self.frames >= min(self.cells.hold_at, self.cells.callbacks_at)

    def schedule_next_hold(self) -> None:
        interval = self.config.eval.interval_frames
        self.cells.hold_at = (self.frames // interval + 1) * interval if interval else math.inf

    @property
    def recent_return(self) -> float | None:
        known = self.cells.recent_return[~np.isnan(self.cells.recent_return)]
        return float(known.mean()) if len(known) else None

    def controls(self) -> Controls:
        """As the schedules have them now. Neither progress nor the share spent goes back when a run is resumed."""
        agent = self.config.agent
        frames = self.frames
        frames_spent = frames / self.most_frames
        seconds_spent = self.seconds / self.most_seconds
        spent = min(max(frames_spent, seconds_spent, self.cells.saved_spent), 1.0)

        progress = frames / agent.lr_decay_frames if agent.lr_decay_frames else frames_spent or seconds_spent
        if agent.lr_decay_reward:  # a run that is stuck needs its large steps to get out
            progress = min(progress, (self.recent_return or 0) / agent.lr_decay_reward)
        progress = min(max(progress, self.cells.saved_progress), 1.0)

        # A run with no schedule is at the end of each.
        phase = progress if self.scheduled else 1.0
        lowest_rate = agent.lr if agent.lr_min is None else min(agent.lr_min, agent.lr)
        lr = agent.lr + (lowest_rate - agent.lr) * progress
        noise = agent.noise * (1 + (agent.final_noise - 1) * phase**2) if self.schedules_noise else 1.0
        entropy = agent.entropy_coeff
        barrier = agent.log_barrier * (1 - phase) ** 3
        if rare := self.cells.rare_size:
            entropy *= RARE_ENTROPY / rare
            barrier = max(barrier, entropy)  # a choice that was ruled out before the reward was seen must come back
        return Controls(frames, progress, spent, lr, agent.gamma, entropy, barrier, noise, rare)

    @property
    def outliers(self) -> dict[str, Outliers]:
        """All that the run has seen in training."""
        return {
            name: functools.reduce(Outliers.merge, map(Outliers._make, self.cells.outliers[:, index].tolist()))
            for index, name in enumerate(self.outlier_names)
        }

    def merge_statistics(self) -> None:
        """Folds in the moments that workers have left. Only one process of a run may call this."""
        for policy in self.policies.values():
            policy.merge_statistics()
        self.cells.rare_size = rare_size(self.cells.reward_sizes)

    def post_states(self, owner: str, states: dict[str, Any]) -> None:
        torch.save(states, content := io.BytesIO())
        self.boards[owner].post(content.getvalue())

    def states(self) -> dict[str, Any]:
        """Those of the extensions and the algorithm, by name."""
        states: dict[str, Any] = {}
        for content in filter(None, (board.read() for board in self.boards.values())):
            states |= torch.load(io.BytesIO(content), weights_only=True)
        return states

    def counters(self) -> Counters:
        cells = self.cells
        nonfinite = dict(zip(NONFINITE_KINDS, cells.nonfinite.sum(0).tolist(), strict=True))
        eval_steps = int(cells.eval_frames.sum())
        return Counters(self.frames, self.seconds, cells.restarts, cells.resumes, nonfinite, eval_steps, cells.attempts)

    def snapshot(self, weights: dict[str, np.ndarray] | None = None) -> Checkpoint:
        """A frozen copy of the run, optionally with other weights than the master's."""
        policies = {name: policy.snapshot((weights or {}).get(name)) for name, policy in self.policies.items()}
        controls = self.controls()
        sizes = self.cells.reward_sizes.tolist()
        schedules = controls.progress, controls.spent
        return Checkpoint(self.config, policies, self.counters(), None, *schedules, self.states(), sizes, self.outliers)


class Heartbeat(Watch):
    """Wraps each call into an environment. The count is odd during a call, which is how a hang shows.

    It is also where a child notices that the run has reached `stop_at`.
    """

    def __init__(self, shared: SharedState, process: int, stop_at: Phase) -> None:
        self.count = shared.cells.heartbeats[process].data
        self.stop_at = int(stop_at)
        self.phase = shared.cells.arrays["phase"].reshape(1).data

    def check(self) -> None:
        if self.phase[0] >= self.stop_at:
            raise Stopped

    @contextlib.contextmanager
    def creating(self) -> Iterator[None]:
        self.check()
        self.count[1] = 1
        try:
            yield
        except Exception as error:
            error.add_note(FEW_COPIES_REMEDY)  # the checks opened one copy, so it is a further one that fails
            raise
        self.count[1] = 0
        self.count[0] += 2

    def __enter__(self) -> None:
        if self.phase[0] >= self.stop_at:
            raise Stopped
        self.count[0] += 1

    def __exit__(self, *_: object) -> None:
        self.count[0] += 1
