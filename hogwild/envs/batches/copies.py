"""A batch of ordinary environments, which Python steps one after another."""

import copy
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.batches.costs import StepCosts
from hogwild.envs.batches.interface import Step, policy_codecs
from hogwild.envs.batches.restarts import EarlyRestarts
from hogwild.envs.batches.teaching import LABELLED_COPIES, Teacher, encode_labels
from hogwild.envs.creation import create_env
from hogwild.envs.failures import FAILURE
from hogwild.envs.goals import pack_info
from hogwild.envs.limits import Meter, limits_of
from hogwild.envs.masks import attribute
from hogwild.envs.multi_agent import Outcome, Watch
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.envs.varying import Varied
from hogwild.errors import UnusableEnvironment
from hogwild.utils import derive_seed


class GymnasiumBatch:
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        self.envs = [create_env(source, config, watch) for _ in range(config.num_envs)]
        self.restarts = EarlyRestarts(self.envs, config.collector.stagger, config.facts.episode_frames)
        self.seed, self.frames, self.bad_rewards = seed, 0, 0
        self.info_shapes = config.facts.info_shapes
        self.endings: list[dict[str, float]] = []
        self.codecs = {name: policy_codecs(spec, config) for name, spec in specs.items()}
        self.slots = {
            name: [(index, agent) for index in range(config.num_envs) for agent in spec.agents]
            for name, spec in specs.items()
        }
        agents = [(name, agent) for name, spec in specs.items() for agent in spec.agents]
        self.alone, self.nobody = agents[0] if len(agents) == 1 else None, np.zeros(config.num_envs, bool)
        """The policy and the agent, if there is only one."""
        self.limits, self.teacher = limits_of(config), source.teacher
        self.meters = [Meter(self.limits, env) for env in self.envs if self.limits]
        self.step_costs = StepCosts(self.limits)
        self.teachers: list[Teacher] = []

    def ask_teacher(self, wanted: bool) -> None:
        if wanted == bool(self.teachers) or not self.teacher:
            return
        for env, teacher in zip(self.envs, self.teachers, strict=False):
            env.observers.remove(teacher)
        self.teachers = [Teacher(self.teacher, env) for env in self.envs[:LABELLED_COPIES] if wanted]
        for env, teacher in zip(self.envs, self.teachers, strict=False):
            env.observers.append(teacher)
            teacher.began(env)

    def _encode(self, name: str, observations: list[Any]) -> np.ndarray:
        """Encode the observations that are present; the other rows are zero."""
        codec = self.codecs[name][0]
        rows = [row for row, observation in enumerate(observations) if observation is not None]
        if len(rows) == len(observations):
            return codec.encode(observations)
        encoded = np.zeros((len(observations), codec.size))
        if rows:
            encoded[rows] = codec.encode([observations[row] for row in rows])
        return encoded

    def _observe(self, name: str) -> np.ndarray:
        return self._encode(name, [self.envs[index].observations.get(agent) for index, agent in self.slots[name]])

    def _infos(self, slots: list[tuple[int, str]]) -> np.ndarray | None:
        if not self.info_shapes:
            return None
        return np.array([pack_info(self.envs[i].adapter.infos.get(agent), self.info_shapes) for i, agent in slots])

    def _failed(self, index: int, agent: str) -> bool:
        return bool((self.envs[index].adapter.infos.get(agent) or {}).get(FAILURE))

    def restart_after(self, frames: float) -> None:
        self.restarts.frames = frames

    def reset(self) -> dict[str, np.ndarray]:
        for env, meter in zip(self.envs, self.meters, strict=False):
            env.observers = [meter]
        for index, env in enumerate(self.envs):
            self.restarts.begin(index)
            # 31 bits, because home-made environments often hand their seed to numpy.random.seed.
            env.reset(derive_seed(self.seed, index) >> 32)
        return {name: self._observe(name) for name in self.slots}

    def _labels(self, name: str) -> np.ndarray:
        chosen = [self.teachers[i].actions.get(agent) for i, agent in self.slots[name] if i < len(self.teachers)]
        return encode_labels(self.codecs[name][1], chosen)

    def _costs(self) -> list[np.ndarray]:
        """Those and the readings, as [environments, limits]."""
        each = [meter.take() for meter in self.meters]
        readings, firsts = np.array([row for rows in each for row in rows]), np.cumsum([0, *map(len, each[:-1])])
        return [np.add.reduceat(values, firsts) for values in (self.step_costs(readings), readings)]

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        if not (self.teachers or self.limits):
            return self._step(actions)
        labels = {name: self._labels(name) for name in self.slots if self.teachers}
        steps = {name: step._replace(labels=labels.get(name)) for name, step in self._step(actions).items()}
        measured = self._costs() if self.limits else []
        for name, step in steps.items() if measured else ():
            costs, readings = (values.repeat(len(step.acted) // len(values), 0) for values in measured)
            steps[name] = step._replace(costs=costs, readings=readings)
        return steps

    def _step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        if self.alone:
            name, agent = self.alone
            decoded = self.codecs[name][1].decode(actions[name])
            outcomes = [env.step({agent: action}) for env, action in zip(self.envs, decoded, strict=True)]
            seen, rewards, terminated, truncated = zip(*[outcome[agent] for outcome in outcomes], strict=True)
            if not (any(terminated) or any(truncated)):  # as in most steps, which then need no more passes
                self._count()
                encoded, no, infos = self.codecs[name][0].encode(seen), self.nobody, self._infos(self.slots[name])
                return {name: Step(encoded, np.array(rewards), no, no, encoded, ~no, infos=infos)}
            return self._gather(outcomes)
        moves: list[dict[str, Any]] = [{} for _ in self.envs]
        for name, slots in self.slots.items():
            for (index, agent), action in zip(slots, self.codecs[name][1].decode(actions[name]), strict=True):
                if agent in self.envs[index].observations:
                    moves[index][agent] = action
        return self._gather([env.step(move) for env, move in zip(self.envs, moves, strict=True)])

    def _count(self) -> None:
        self.frames = self.bad_rewards = 0
        for env in self.envs:
            self.frames += env.frames
            self.bad_rewards += env.bad_rewards

    def _gather(self, outcomes: list[dict[str, Outcome]]) -> dict[str, Step]:
        """Sorts the outcomes by policy, and restarts the episodes that are over."""
        results, whole = {}, [bool(env.observations) or self.restarts.is_whole(i) for i, env in enumerate(self.envs)]
        for name, slots in self.slots.items():
            own = [outcomes[index].get(agent) for index, agent in slots]
            # Encoded before any reset, which may overwrite an array that the environment reuses.
            finals = [item.observation if item and (item.terminated or item.truncated) else None for item in own]
            results[name] = (
                np.array([item.reward if item else 0.0 for item in own]),
                np.array([item.terminated if item else True for item in own]),
                np.array([item.truncated if item else False for item in own]),
                self._encode(name, finals),
                np.array([item is not None for item in own]),
                np.array([whole[index] for index, _ in slots]),
                np.array([self.restarts.was_cut(index) for index, _ in slots]),
                self._infos(slots),
                np.array([self._failed(index, agent) for index, agent in slots]),
            )
        self.restarts.note_endings()
        for index, env in enumerate(self.envs):
            if not env.observations:
                if whole[index]:
                    self.endings.append({f"info/{key}": value for key, value in env.last_numbers().items()})
                    self.endings[-1]["episode_length"] = env.length
                self.restarts.begin(index)
                env.reset()
        self._count()
        return {name: Step(self._observe(name), *result) for name, result in results.items()}

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        for env in self.envs:
            for inner in {id(inner): inner for inner in env.adapter.envs.values()}.values():
                if not callable(method := attribute(inner, name)):
                    raise UnusableEnvironment(f"A callback called {name!r}, but the environment has no such method.")
                with env.watch:
                    method(*copy.deepcopy(arguments), **copy.deepcopy(keywords))
                if isinstance(inner, Varied):
                    inner.calls.append((name, arguments, keywords))

    def close(self) -> None:
        for env in self.envs:
            env.close()
