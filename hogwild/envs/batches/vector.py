"""A worker's batch where the simulator steps all copies in one call. Nothing here runs once for each copy."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.costs import StepCosts
from hogwild.envs.batches.interface import Step, policy_codecs
from hogwild.envs.batches.metering import BatchMeter
from hogwild.envs.batches.simulator import to_numpy
from hogwild.envs.batches.teaching import BatchTeacher
from hogwild.envs.creation import create_simulator
from hogwild.envs.failures import FAILURE
from hogwild.envs.goals import pack_info
from hogwild.envs.limits import limits_of
from hogwild.envs.multi_agent import Watch
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.errors import UnusableEnvironment


def _added(values: np.ndarray | None, more: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None or more is None else values + np.where(rows[:, None], more, 0)


class VectorBatch:
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        ((self.name, spec),) = specs.items()
        self.simulator, self.codec = (
            create_simulator(source, config, config.num_envs, watch),
            policy_codecs(spec, config)[0],
        )
        if self.simulator.size != config.num_envs:
            raise UnusableEnvironment(f"{source.id} made {self.simulator.size} copies, and not {config.num_envs}.")
        self.config, self.seeds, self.frames = config, np.random.default_rng(seed), 0
        self.lengths, self.unpaid = np.zeros(config.num_envs, int), np.zeros(config.num_envs)
        self.endings: list[dict[str, Any]] = []
        self.meter, self.rule = BatchMeter(limits_of(config), self.simulator), source.teacher
        self.step_costs = StepCosts(self.meter.limits)
        self.teacher: BatchTeacher | None = None

    def ask_teacher(self, wanted: bool) -> None:
        if wanted != bool(self.teacher) and self.rule:
            self.teacher = BatchTeacher(self.rule, self.simulator) if wanted else None
            self._ask(np.ones(self.simulator.size, bool))

    def _ask(self, began: np.ndarray) -> None:
        if self.teacher:
            self.teacher.ask(began)

    @property
    def bad_rewards(self) -> int:
        return self.simulator.bad_rewards

    def restart_after(self, frames: float) -> None:
        """These never restart early."""

    def _encode(self, observations: Any) -> np.ndarray:
        return self.codec.encode_batch(observations)

    def reset(self) -> dict[str, np.ndarray]:
        self.lengths[:] = self.unpaid[:] = self.meter.going[:] = 0
        # Below 2^31 with room for each copy's, because home-made simulators hand it to numpy.random.seed.
        observations = self._encode(self.simulator.reset(int(self.seeds.integers(2**30))))
        self._ask(self.lengths == 0)
        return {self.name: observations}

    def _note_endings(self, rows: np.ndarray) -> None:
        numbers = {f"info/{key}": values[~np.isnan(values)] for key, values in self.simulator.numbers(rows).items()}
        self.endings.append(numbers | {"episode_length": self.lengths[rows]})
        self.lengths[rows] = 0

    def _infos(self) -> np.ndarray | None:
        shapes, info = self.config.facts.info_shapes, self.simulator.info
        if not (shapes and isinstance(info, Mapping)):
            return np.array([pack_info(own, shapes) for own in info]) if shapes else None
        size = self.simulator.size
        return np.hstack(
            [to_numpy(info.get(key, np.zeros((size, *shape)))).reshape(size, -1) for key, shape in shapes.items()]
        )

    def _frame(self, actions: np.ndarray) -> Step:
        raw = self.simulator.step(actions)
        self.lengths += raw.acted
        self.frames += int(np.count_nonzero(raw.acted))
        observations = finals = self._encode(raw.observations)
        failed = np.zeros_like(raw.acted)
        if len(rows := np.flatnonzero(raw.terminated | raw.truncated)):
            self._note_endings(rows)
            if f"info/{FAILURE}" in self.endings[-1]:
                failed[rows] = self.simulator.numbers(rows)[FAILURE] > 0
            if raw.finals is not None:
                finals = observations.copy()
                finals[rows] = self._encode(raw.finals)
        step = Step(
            observations,
            raw.rewards,
            raw.terminated,
            raw.truncated,
            finals,
            raw.acted,
            infos=self._infos(),
            failed=failed,
        )
        if self.meter.limits:
            readings = self.meter.read(raw)
            step = step._replace(
                costs=(costs := np.zeros_like(readings)), readings=np.where(raw.acted[:, None], readings, 0)
            )
            if raw.acted.any():
                costs[raw.acted] = self.step_costs(readings[raw.acted])
        if self.teacher:
            self.teacher.ask(self.lengths == 0)
        limit = self.config.collector.max_frames_per_traj
        return self._start_over(step, limit) if limit and self.lengths.max() >= limit else step

    def _start_over(self, step: Step, limit: int) -> Step:
        """One copy cannot be reset alone, so at our own limit all are, and the younger episodes go unreported."""
        due, running = self.lengths >= limit, step.acted & ~(step.terminated | step.truncated)
        self._note_endings(np.flatnonzero(due))
        early = running & ~due
        return step._replace(
            observations=self.reset()[self.name], truncated=step.truncated | running, whole=~early, restarted=early
        )

    def _still_legal(self, actions: np.ndarray) -> bool:
        codec, masks = self.simulator.actions, self.simulator.masks
        chosen = actions[:, codec.continuous :].astype(int) + codec.first_choices
        return masks is None or bool(np.take_along_axis(masks, chosen, 1).all())

    def _hold(self, step: Step, actions: np.ndarray) -> Step:
        """A copy cannot wait for the others. If its episode ends, the next one begins under the old action."""
        step = step._replace(rewards=step.rewards + self.unpaid * step.acted)
        self.unpaid[step.acted] = 0
        for _ in range(self.config.env.frame_skip - 1):
            going = step.acted & ~(step.terminated | step.truncated)
            if not (going.any() and self._still_legal(actions)):
                break
            more = self._frame(actions)
            self.unpaid = np.where(going | more.terminated | more.truncated, 0, self.unpaid + more.rewards)
            step = Step(
                more.observations,
                step.rewards + np.where(going, more.rewards, 0),
                np.where(going, more.terminated, step.terminated),
                np.where(going, more.truncated, step.truncated),
                np.where(going[:, None], more.final_observations, step.final_observations),
                step.acted,
                np.where(going, more.whole, step.whole),
                np.where(going, more.restarted, step.restarted),
                more.infos,
                np.where(going, more.failed, step.failed),
                _added(step.costs, more.costs, going),
                _added(step.readings, more.readings, going),
            )
        return step

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        labels = self.teacher.labels if self.teacher else None
        step = self._frame(actions[self.name])
        if self.config.env.frame_skip > 1:
            step = self._hold(step, actions[self.name])
        # A reset step counts as an ending, so that the policy forgets it.
        return {self.name: step._replace(terminated=step.terminated | ~step.acted, labels=labels)}

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.simulator.call(name, *copy.deepcopy(arguments), **copy.deepcopy(keywords))

    def close(self) -> None:
        self.simulator.close()
