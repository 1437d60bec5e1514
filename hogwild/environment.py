"""Creates environments, and steps many at once behind one interface over Gymnasium and EnvPool."""

import copy
import importlib.util
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs import probes
from hogwild.envs.adapters import Copies, Parallel
from hogwild.envs.atari_batch import LARGEST_SIDE, AtariBatch
from hogwild.envs.batch import BatchEnv, Step, policy_codecs
from hogwild.envs.catalog import TRANSFERS_TO_GYMNASIUM, suite_of
from hogwild.envs.envpool_batch import EnvPoolBatch
from hogwild.envs.goals import pack_info
from hogwild.envs.masks import Masked, attribute
from hogwild.envs.multi_agent import UNWATCHED, MultiAgentEnv, Watch
from hogwild.envs.restarts import EarlyRestarts
from hogwild.envs.scenario import ScenarioEnv
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.envs.turns import Turns
from hogwild.errors import UnusableEnvironment, UsageError, require
from hogwild.utils import derive_seed


def create_env(
    source: EnvSource, config: Config, watch: Watch = UNWATCHED, render_mode: str | None = None, greedy: bool = False
) -> MultiAgentEnv:
    """One real environment. With `greedy`, its episodes are certain to end."""

    def make() -> Any:
        with watch.creating():
            env = source.make(render_mode)
            if source.scenario.parameters:
                env = ScenarioEnv(env, source.scenario, config.scenario.notify)
            if hasattr(env, "agent_iter"):
                env = Turns(env, source.opponent)
            elif source.opponent:
                raise UsageError(f"--opponent is for turn-based games, and {source.id} is not one.")
            for wrapper in source.wrappers:
                if (env := wrapper(env)) is None:
                    raise UsageError(f"The wrapper {wrapper} returned nothing. It must return the environment.")
            return env

    env = make()
    wrapped: Copies | Parallel
    if hasattr(env, "possible_agents"):
        if config.multi_agent.copies > 1:
            raise UsageError(f"multi_agent.copies is for Gymnasium environments; {source.id} has agents of its own.")
        wrapped = Parallel(env)
    elif hasattr(env, "num_envs") and hasattr(env, "single_action_space"):
        raise UsageError(f"{source.id} is a vector environment. Give a single one; --num-envs does the batching.")
    elif missing := [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]:
        raise UsageError(f"{source.id} is not a Gymnasium environment: it has no {' or '.join(missing)}.")
    else:
        wrapped = Copies([env, *(make() for _ in range(config.multi_agent.copies - 1))])
    limit = config.collector.max_frames_per_traj
    declared = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    if greedy and not (limit or declared or suite_of(source.id).get("ends_by_itself")):
        limit = config.greedy_limit
    return MultiAgentEnv(Masked(wrapped) if config.env.mask_source else wrapped, config.env.frame_skip, limit, watch)


class GymnasiumBatch:
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        self.envs = [create_env(source, config, watch) for _ in range(config.num_envs)]
        self.restarts = EarlyRestarts(self.envs, config.collector.episode_growth)
        self.seed, self.frames, self.bad_rewards = seed, 0, 0
        self.info_shapes = config.env.info_shapes if config.algorithm.replay else {}
        self.endings: list[dict[str, float]] = []
        self.codecs = {name: policy_codecs(spec, config) for name, spec in specs.items()}
        self.slots = {
            name: [(index, agent) for index in range(config.num_envs) for agent in spec.agents]
            for name, spec in specs.items()
        }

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

    def note_frames(self, frames: int) -> None:
        self.restarts.run_frames = frames

    def reset(self) -> dict[str, np.ndarray]:
        for index, env in enumerate(self.envs):
            self.restarts.begin(index)
            # 31 bits, because home-made environments often hand their seed to numpy.random.seed.
            env.reset(derive_seed(self.seed, index) >> 32)
        return {name: self._observe(name) for name in self.slots}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        moves: list[dict[str, Any]] = [{} for _ in self.envs]
        for name, slots in self.slots.items():
            for (index, agent), action in zip(slots, self.codecs[name][1].decode(actions[name]), strict=True):
                if agent in self.envs[index].observations:
                    moves[index][agent] = action
        outcomes = [env.step(move) for env, move in zip(self.envs, moves, strict=True)]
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
            )
        for index, env in enumerate(self.envs):
            if not env.observations:
                if whole[index]:
                    self.endings.append({f"info/{key}": value for key, value in env.last_numbers().items()})
                    self.endings[-1]["episode_length"] = env.length
                self.restarts.begin(index)
                env.reset()
        self.frames = sum(env.frames for env in self.envs)
        self.bad_rewards = sum(env.bad_rewards for env in self.envs)
        return {name: Step(self._observe(name), *result) for name, result in results.items()}

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        for env in self.envs:
            for inner in {id(inner): inner for inner in env.adapter.envs.values()}.values():
                if not callable(method := attribute(inner, name)):
                    raise UnusableEnvironment(f"A callback called {name!r}, but the environment has no such method.")
                with env.watch:
                    method(*copy.deepcopy(arguments), **copy.deepcopy(keywords))

    def close(self) -> None:
        for env in self.envs:
            env.close()


def choose_backend(source: EnvSource, config: Config) -> str:
    plain = config.multi_agent.copies == 1 and not (source.scenario.parameters or source.wrappers)
    plain &= not (config.env.mask_source or config.collector.episode_growth)
    if config.env.backend == "envpool":
        require("envpool", "fast", "--env-backend envpool")
    if config.env.backend in ("envpool", "ale") and not plain:
        raise UsageError(
            "Wrappers, masks, scenarios, early restarts and multi_agent.copies need --env-backend gymnasium."
        )
    atari = suite_of(source.id).get("backend") == "ale" and not source.kwargs and config.env.frame_skip == 1
    if config.env.backend == "ale" and not atari:
        raise UsageError("--env-backend ale is for Atari games by their id, with no arguments or further frame skip.")
    if config.env.backend != "auto":
        return config.env.backend
    if plain and atari and config.env.resize <= LARGEST_SIDE and not config.env.image_peaks:
        return "ale"
    checked = plain and source.id in TRANSFERS_TO_GYMNASIUM and not source.kwargs
    return "envpool" if checked and importlib.util.find_spec("envpool") else "gymnasium"


def create_batch(source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch) -> BatchEnv:
    backends: dict[str, Any] = {"gymnasium": GymnasiumBatch, "envpool": EnvPoolBatch, "ale": AtariBatch}
    return backends[choose_backend(source, config)](source, specs, config, seed, watch)


def check_independent(envs: BatchEnv, source: EnvSource) -> None:
    """Call before the first reset."""
    copies = envs.envs if isinstance(envs, GymnasiumBatch) and source.is_users else []
    if len(copies) > 1 and probes.share_state(copies[0], copies[1]):
        raise UnusableEnvironment(f"Copies of {source.id} in one process share their state. {probes.ONE_COPY_REMEDY}")
    for env in copies:
        env.frames = 0
