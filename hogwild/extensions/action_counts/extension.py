"""Writes a line to actions.jsonl for each look."""

import dataclasses
from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv, Step
from hogwild.envs.spaces.action_mix import count_actions
from hogwild.envs.spaces.actions import ActionCodec
from hogwild.envs.wrappers import Wrapper
from hogwild.evaluation.play import Episode
from hogwild.extension import Extension
from hogwild.reporting.sinks import JsonLines


class Recorded(Wrapper):
    """Keeps the actions of each copy's episode, by agent."""

    def __init__(self, envs: BatchEnv) -> None:
        super().__init__(envs)
        self.taken: list[list[np.ndarray]] = [[] for _ in range(envs.slots)]

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        for slot in np.flatnonzero(self.lengths.repeat(len(self.agents)) == 0):
            self.taken[slot] = []
        step = self.envs.step(actions, active)
        for slot in np.flatnonzero(step.acted & self.scored):
            self.taken[slot].append(actions[slot].copy())
        return step

    def measures(self, copy: int) -> dict[str, Any]:
        own = self.taken[copy * len(self.agents) :]
        return self.envs.measures(copy) | {"actions": dict(zip(self.agents, own, strict=False))}


class ActionCounts(Extension):
    def wrap_scoring(self, envs: BatchEnv) -> BatchEnv:
        return Recorded(envs) if self.process else envs

    def after_evaluation(self, episodes: list[Episode]) -> None:
        job = self.process.job
        found = []
        for name, spec in job.specs.items():
            taken = [row for episode in episodes for agent in spec.agents for row in episode.measures["actions"][agent]]
            found += count_actions(ActionCodec(spec.action_space), taken, name if len(job.specs) > 1 else "action")
        log = JsonLines(job.best_path.with_name("actions.jsonl"))
        log.write({"steps": self.process.judged_steps, "actions": list(map(dataclasses.asdict, found))})
