"""Plays a model and its baseline on the same seeds: as they are, and then under each fault."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.config.schema import FIELDS
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.checks.probes import LONG_PLAY_STEPS
from hogwild.envs.spaces import size_of
from hogwild.envs.spaces.signals import signal_names, with_unit
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.evaluating import CHEAP_FRAMES
from hogwild.evaluation.play import Episode
from hogwild.export.signals import MOST_LISTED
from hogwild.nets.input_range import InputRange
from hogwild.playback.playing import Playback
from hogwild.playback.trace import Trace
from hogwild.player_util import GreedyPolicy
from hogwild.review.verdict import comparison
from hogwild.storage.score import SOUND_EPISODES
from hogwild.utils import MIB

# One side plays a cheap score's frames under each fault, within these numbers of episodes.
FAULT_EPISODES = 5, 40
RECORDING_BYTES = 16 * MIB


class Recording(Wrapper):
    """What was seen and done in the first episodes, up to a size in memory."""

    def __init__(self, envs: BatchEnv) -> None:
        super().__init__(envs)
        self.seen: list[list[np.ndarray]] = []
        self.actions: list[list[np.ndarray]] = []
        self.room = RECORDING_BYTES

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        if not self.lengths[0]:
            self.seen.append([])
            self.actions.append([])
        if len(self.actions) <= SOUND_EPISODES and len(self.actions[-1]) < LONG_PLAY_STEPS:
            self.actions[-1].append(actions[0].copy())
            if self.room > 0:
                self.seen[-1].append(self.observations[0].astype("f"))
                self.room -= self.seen[-1][-1].nbytes
        return self.envs.step(actions, active)

    def travel(self) -> list[dict[str, float]]:
        """For each action, in its own units."""
        episodes = [np.array(own) for own in self.actions if own]
        values = np.concatenate(episodes)
        changes = np.concatenate([np.abs(np.diff(own, axis=0)) for own in episodes])
        changes = changes if len(changes) else np.zeros_like(values)
        columns = changes.mean(0), changes.max(0), values.min(0), values.max(0)
        names = "mean_change", "largest_change", "lowest", "highest"
        return [dict(zip(names, row, strict=True)) for row in np.transpose(columns).tolist()]


class Review:
    def __init__(self, playback: Playback, progress: Callable[[str], None]) -> None:
        self.playback = playback
        self.model = playback.deployed
        self.progress = progress
        if [agent for spec in self.model.specs.values() for agent in spec.agents] != ["agent_0"]:
            raise UsageError("A report is for a model of one agent in a Gymnasium environment.")
        (saved,) = self.model.policies.values()
        self.policy = GreedyPolicy(saved, self.model.config)
        self.codec = self.policy.policy.observations
        self.range = InputRange(saved.observations, self.codec)

    def play(self, what: str, wrap: Callable[..., Any], seeds: range) -> tuple[list[list[Episode]], dict[str, Any]]:
        """Each side opens the environment for itself, and `wrap`s it. Returns their episodes and their wrappers."""
        played = []
        wrappers = dict[str, Any]()
        for side in self.playback.sides:
            self.progress(f"{what}: the {side}")
            keep: Any = functools.partial(wrappers.setdefault, side)
            played.append(list(self.playback.episodes(side, lambda envs: keep(wrap(envs)), seeds)))  # noqa: B023
        return played, wrappers

    def faults(self, seeds: range) -> dict[str, list[dict[str, Any]]]:
        """A kind that cannot apply, as a gain cannot to choices, has no rows."""
        if "env.robust" not in FIELDS:  # the extension is not installed
            return {}
        from hogwild.extensions.faults.wrapper import SIZES, Faults

        # The rule's episodes show the plant as it runs today.
        seen = np.concatenate(
            [own for own in self.recordings["baseline" if self.playback.rule else "model"].seen if own]
        )
        sensors = sum(size_of(part.leaf) for part in self.codec.parts if part.is_measurement)
        deviations = np.nan_to_num(np.nanstd(seen[:, :sensors], 0, float))
        rows = dict[str, Any]()
        for kind, sizes in SIZES.items():
            rows[kind] = []
            if self.policy.policy.actions.continuous if kind == "gain" else sensors:
                for size in sizes:
                    wrap = functools.partial(
                        Faults, sizes=[size * (name == kind) for name in SIZES], deviations=deviations
                    )
                    played, _ = self.play(f"Fault in {kind}, {size:g}", wrap, seeds)
                    rows[kind].append(comparison(self.playback.scores(*played)) | {"size": size})
        return rows

    def inputs(self) -> list[dict[str, Any]]:
        """For each input, its range, and how far the actions move if it is frozen at its mean in recorded episodes."""
        facts = self.model.config.facts
        policy = self.policy
        actions = self.policy.policy.actions
        episodes = [np.array(own, float) for own in self.recordings["model"].seen[:3] if own]
        means = np.nan_to_num(np.nanmean(np.concatenate(episodes), 0))
        rows = []
        columns = []
        names = iter(signal_names(self.codec.space, "observation", facts))
        for part in sorted(self.codec.parts, key=lambda part: self.codec.routes.index(part.route)):
            own = [] if part.columns == self.codec.mask else [next(names) for _ in range(size_of(part.leaf))]
            if part.is_measurement and len(own) <= MOST_LISTED:
                for column, name in enumerate(own, part.columns.start):
                    ends = [self.range.low[column], self.range.high[column]] if self.range.known else None
                    rows.append({"name": with_unit(name, facts), "range": ends})
                    columns.append(slice(column, column + 1))
            elif own:
                rows.append({"name": own[0] if len(own) == 1 else self.codec.name(part), "range": None})
                columns.append(part.columns)
        frozen = np.zeros((1 + len(columns), self.codec.size), bool)
        changes = []
        for row, own_columns in enumerate(columns, 1):
            frozen[row, own_columns] = True
        bounds = np.where(actions.bounded, 1, np.inf)
        for episode in episodes:
            memory = policy.blank_memory(len(frozen))
            for seen in episode:
                chosen = policy.decide(np.where(frozen, means, seen), memory)
                values = chosen[:, : actions.continuous].clip(-bounds, bounds)
                choices = chosen[:, actions.continuous :]
                changes.append(np.hstack([np.abs(values - values[0]) / 2, choices != choices[0]]).mean(1)[1:])
        return [row | {"effect": effect} for row, effect in zip(rows, np.mean(changes, 0).tolist(), strict=True)]

    def run(self) -> tuple[dict[str, Any], dict[str, dict[str, Trace]]]:
        """What report.json holds, and the traces by title."""
        playback = self.playback
        facts = self.model.config.facts
        plain, self.recordings = self.play("Scoring", Recording, playback.seeds)
        report = playback.scores(*plain)
        report["endings"] = dict(zip(playback.sides, map(_endings, plain), strict=True))
        names = [with_unit(name, facts) for name in signal_names(self.policy.policy.actions.space, "action", facts)]
        report["travel"] = {side: dict(zip(names, own.travel(), strict=True)) for side, own in self.recordings.items()}
        seeds = playback.seeds[: int(np.clip(CHEAP_FRAMES / np.mean(report["episode_lengths"]), *FAULT_EPISODES))]
        report["no_fault"] = comparison(playback.scores(*(own[: len(seeds)] for own in plain))) | {"size": 0}
        report |= {"inputs": self.inputs(), "faults": self.faults(seeds)}
        ranked = sorted(plain[0], key=lambda item: (not item.failed, item.reward))
        traces = {}
        for title, seed in ("A typical episode", ranked[len(ranked) // 2].seed), ("The worst episode", ranked[0].seed):
            played = self.play(f"Tracing seed {seed}", lambda envs: Trace(envs, playback), range(seed, seed + 1))
            traces[f"{title}, seed {seed}"] = played[1]
        return report, traces


def _endings(episodes: list[Episode]) -> dict[str, int]:
    failed = sum(item.failed for item in episodes)
    cut = sum(item.cut for item in episodes)
    ended = sum(item.terminated and not item.failed for item in episodes)
    return {"out_of_time": len(episodes) - failed - cut - ended, "ended": ended, "failed": failed, "cut": cut}
