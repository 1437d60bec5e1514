"""Plays a model and its baseline on the same seeds: as they are, and then under each fault."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.config.schema import FIELDS
from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.checks.probes import LONG_PLAY_STEPS
from hogwild.envs.spaces import size_of
from hogwild.envs.spaces.signals import signal_names, with_unit
from hogwild.envs.user_code import Code
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.evaluating import CHEAP_FRAMES
from hogwild.evaluation.play import Episode
from hogwild.export.signals import MOST_LISTED
from hogwild.nets.input_range import InputRange
from hogwild.playback.request import Opened, PlayRequest
from hogwild.playback.trace import Trace
from hogwild.player_util import GreedyPolicy
from hogwild.storage.score import SOUND_EPISODES
from hogwild.utils import MIB

# One side plays a cheap score's frames under each fault, within these numbers of episodes.
FAULT_EPISODES = 5, 40
RECORDING_BYTES = 16 * MIB
Sides = dict[str, list[Episode]]
"""The episodes of the `model`, and of any `baseline`."""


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
    def __init__(
        self, request: PlayRequest, rule: Code | None, compares: bool, progress: Callable[[str], None]
    ) -> None:
        """Without a `rule`, what it `compares` with is random play."""
        self.request, self.rule, self.progress = request, rule, progress
        self.sides = ["model", "baseline"][: 1 + compares]
        self.model, self.path = request.open_model(["report"])
        if [agent for spec in self.model.specs.values() for agent in spec.agents] != ["agent_0"]:
            raise UsageError("A report is for a model of one agent in a Gymnasium environment.")
        (saved,) = self.model.policies.values()
        self.policy = GreedyPolicy(saved, self.model.config)
        self.codec = self.policy.policy.observations
        self.range = InputRange(saved.observations, self.codec)
        self.recordings: dict[str, Recording] = {}

    def play(self, what: str, wrap: Callable[[str, Opened], BatchEnv], **changes: Any) -> Sides:
        """Each side opens the environment for itself, and `wrap`s it."""
        played, self.latest = Sides(), dataclasses.replace(self.request, **changes)
        for side in self.sides:
            self.progress(f"{what}: the {side}")
            with self.latest.opened(self.model, self.path, one_copy=True) as opened:
                self.opened, self.task, opened.envs = opened, opened.task, wrap(side, opened)
                if side == "model":
                    played[side] = list(self.latest.episodes(self.model, opened))
                else:
                    played[side] = self.latest.rule_episodes(self.rule, opened)
        return played

    def record(self, side: str, opened: Opened) -> Recording:
        return self.recordings.setdefault(side, Recording(opened.envs))

    def scores(self, played: Sides) -> dict[str, Any]:
        scores = self.opened.scores(self.model, played["model"], self.rule, played.get("baseline", []))
        return scores | {"status": self.latest.status_shares}

    def traces(self, seed: int) -> dict[str, Trace]:
        traces: dict[str, Trace] = {}
        self.play(
            f"Tracing seed {seed}",
            lambda side, opened: traces.setdefault(side, Trace(self.model, opened)),
            seed=seed,
            num_episodes=1,
        )
        return traces

    def faults(self, plain: Sides) -> dict[str, list[dict[str, Any]]]:
        """A kind that cannot apply, as a gain cannot to choices, has no rows."""
        length = np.mean([episode.length for episode in plain["model"]])
        count = min(int(np.clip(CHEAP_FRAMES / length, *FAULT_EPISODES)), self.request.num_episodes)
        self.unfaulted = self._row(0, {side: own[:count] for side, own in plain.items()})
        if "env.robust" not in FIELDS:  # the extension is not installed
            return {}
        from hogwild.extensions.faults.wrapper import SIZES, Faults

        # The rule's episodes show the plant as it runs today.
        seen = np.concatenate([own for own in self.recordings[self.sides[-1] if self.rule else "model"].seen if own])
        sensors = sum(size_of(part.leaf) for part in self.codec.parts if part.is_measurement)
        deviations, rows = np.nan_to_num(np.nanstd(seen[:, :sensors], 0, float)), dict[str, list[dict[str, Any]]]()

        def under(kind: str, size: float) -> dict[str, Any]:
            def wrap(_: str, opened: Opened) -> BatchEnv:
                faulty = Faults(opened.envs, [size * (name == kind) for name in SIZES])
                faulty.deviations[:] = deviations
                return faulty

            return self._row(size, self.play(f"Fault in {kind}, {size:g}", wrap, num_episodes=count))

        for kind, sizes in SIZES.items():
            applies = self.policy.policy.actions.continuous if kind == "gain" else sensors
            rows[kind] = [under(kind, size) for size in sizes if applies]
        return rows

    def _row(self, size: float, played: Sides) -> dict[str, Any]:
        scores = self.scores(played)
        theirs = scores.get("baseline", {})
        row = {"size": size, "policy": scores["mean_reward"], "baseline": theirs.get("mean_reward")}
        row |= {key: theirs.get(key) for key in ("difference", "interval", "fails_more")}
        for side, own in (("", scores), ("baseline_", theirs)):
            row[f"{side}failures"] = own.get("failures")
            row[f"{side}broken"] = [name for name, limit in own.get("limits", {}).items() if not limit["kept"]]
        return row | {"episodes": len(played["model"])}

    def inputs(self) -> list[dict[str, Any]]:
        """For each input, its range, and how far the actions move if it is frozen at its mean in recorded episodes."""
        facts, policy, actions = self.model.config.facts, self.policy, self.policy.policy.actions
        episodes = [np.array(own, float) for own in self.recordings["model"].seen[:3] if own]
        means, rows, columns = np.nan_to_num(np.nanmean(np.concatenate(episodes), 0)), [], []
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
        frozen, changes = np.zeros((1 + len(columns), self.codec.size), bool), []
        for row, own_columns in enumerate(columns, 1):
            frozen[row, own_columns] = True
        bounds = np.where(actions.bounded, 1, np.inf)
        for episode in episodes:
            memory = policy.blank_memory(len(frozen))
            for seen in episode:
                chosen = policy.decide(np.where(frozen, means, seen), memory)
                values, choices = chosen[:, : actions.continuous].clip(-bounds, bounds), chosen[:, actions.continuous :]
                changes.append(np.hstack([np.abs(values - values[0]) / 2, choices != choices[0]]).mean(1)[1:])
        return [row | {"effect": effect} for row, effect in zip(rows, np.mean(changes, 0).tolist(), strict=True)]

    def run(self) -> tuple[dict[str, Any], dict[str, dict[str, Trace]]]:
        """What report.json holds, and the traces by title."""
        plain = self.play("Scoring", self.record)
        facts, ranked = self.model.config.facts, sorted(plain["model"], key=lambda item: (not item.failed, item.reward))
        report = {"task": str(self.task), "seed": self.request.seed} | self.scores(plain)
        report["endings"] = {side: _endings(own) for side, own in plain.items()}
        names = [with_unit(name, facts) for name in signal_names(self.policy.policy.actions.space, "action", facts)]
        report["travel"] = {side: dict(zip(names, own.travel(), strict=True)) for side, own in self.recordings.items()}
        report |= {"inputs": self.inputs(), "faults": self.faults(plain), "no_fault": self.unfaulted}
        chosen = {"A typical episode": ranked[len(ranked) // 2].seed, "The worst episode": ranked[0].seed}
        return report, {f"{title}, seed {seed}": self.traces(seed) for title, seed in chosen.items()}


def _endings(episodes: list[Episode]) -> dict[str, int]:
    failed, cut = sum(item.failed for item in episodes), sum(item.cut for item in episodes)
    ended = sum(item.terminated and not item.failed for item in episodes)
    return {"out_of_time": len(episodes) - failed - cut - ended, "ended": ended, "failed": failed, "cut": cut}
