"""Creates environments, and steps many at once behind one interface over Gymnasium and EnvPool."""

import importlib.util
import warnings
from typing import Any, NamedTuple, Protocol

import numpy as np

from hogwild import probes
from hogwild.config import Config
from hogwild.env_source import EnvSource
from hogwild.errors import UnusableEnvironment, UsageError, one_line, require
from hogwild.game import UNWATCHED, Copies, Game, Parallel, Watch
from hogwild.scenario import ScenarioEnv
from hogwild.spaces import ActionCodec, ObservationCodec, PolicySpec
from hogwild.utils import derive_seed

# EnvPool is a separate implementation. These are the ids whose policies score the same in Gymnasium.
TRANSFERS_TO_GYMNASIUM = ("BipedalWalker-v3", "BipedalWalkerHardcore-v3", "CarRacing-v3")


def create_env(
    source: EnvSource, config: Config, watch: Watch = UNWATCHED, render_mode: str | None = None, greedy: bool = False
) -> Game:
    """One real environment. With `greedy`, its episodes are certain to end."""

    def make() -> Any:
        with watch.creating():
            env = source.make(render_mode)
            return ScenarioEnv(env, source.scenario, config.scenario.notify) if source.scenario.parameters else env

    env = make()
    wrapped: Copies | Parallel
    if hasattr(env, "agent_iter"):
        raise UsageError(f"{source.id} is a turn-based PettingZoo environment. Use its parallel_env instead.")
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
    if greedy and not limit and not getattr(getattr(env, "spec", None), "max_episode_steps", None):
        limit = config.eval.max_episode_frames
    return Game(wrapped, config.env.frame_skip, limit, watch)


class Step(NamedTuple):
    """One step of a policy's slots. A slot is one agent in one environment."""

    observations: np.ndarray  # encoded; after an episode's end, the first of the next
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray  # encoded; meaningful where an episode ended
    acted: np.ndarray  # false where the agent is out of its episode while others play on


class BatchEnv(Protocol):
    """Environments that reset at once, so no step is spent on resetting. Dictionaries are keyed by policy."""

    frames: int
    bad_rewards: int

    def reset(self) -> dict[str, np.ndarray]: ...

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]: ...

    def close(self) -> None: ...


def _codecs(spec: PolicySpec, config: Config) -> tuple[ObservationCodec, ActionCodec]:
    return ObservationCodec.configured(spec.observation_space, config.env), ActionCodec(spec.action_space)


class GymnasiumBatch:
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        self.games = [create_env(source, config, watch) for _ in range(config.num_envs)]
        self.seed, self.frames, self.bad_rewards = seed, 0, 0
        self.codecs = {name: _codecs(spec, config) for name, spec in specs.items()}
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
        return self._encode(name, [self.games[index].observations.get(agent) for index, agent in self.slots[name]])

    def reset(self) -> dict[str, np.ndarray]:
        for index, game in enumerate(self.games):
            # 31 bits, because home-made environments often hand their seed to numpy.random.seed.
            game.reset(derive_seed(self.seed, index) >> 32)
        return {name: self._observe(name) for name in self.slots}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        moves: list[dict[str, Any]] = [{} for _ in self.games]
        for name, slots in self.slots.items():
            for (index, agent), action in zip(slots, self.codecs[name][1].decode(actions[name]), strict=True):
                if agent in self.games[index].observations:
                    moves[index][agent] = action
        outcomes = [game.step(move) for game, move in zip(self.games, moves, strict=True)]
        results = {}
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
            )
        for game in self.games:
            if not game.observations:
                game.reset()
        self.frames = sum(game.frames for game in self.games)
        self.bad_rewards = sum(game.bad_rewards for game in self.games)
        return {name: Step(self._observe(name), *result) for name, result in results.items()}

    def close(self) -> None:
        for game in self.games:
            game.close()


class EnvPoolBatch:
    def __init__(
        self, source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch
    ) -> None:
        ((self.name, spec),) = specs.items()
        self.observations, self.actions = _codecs(spec, config)
        self.pool = make_pool(source, config, [derive_seed(seed, index) >> 32 for index in range(config.num_envs)])
        self.frame_skip, self.watch = config.env.frame_skip, watch
        self.frames = self.bad_rewards = 0
        self.everyone = np.ones(config.num_envs, bool)

    def reset(self) -> dict[str, np.ndarray]:
        with self.watch:
            return {self.name: self.observations.encode(self.pool.reset()[0])}

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        (moves,) = self.actions.decode_parts(actions[self.name])
        with self.watch:
            raw, rewards, terminated, truncated, _ = self.pool.step(moves)
            self.frames += len(moves)
            for _ in range(self.frame_skip - 1):
                if not len(rows := np.flatnonzero(~(terminated | truncated))):
                    break
                raw[rows], more, terminated[rows], truncated[rows], _ = self.pool.step(moves[rows], rows)
                rewards[rows] += more
                self.frames += len(rows)
            observations = finals = self.observations.encode(raw)
            if len(ended := np.flatnonzero(terminated | truncated)):
                observations = finals.copy()
                observations[ended] = self.observations.encode(self.pool.reset(ended)[0])
        if not (finite := np.isfinite(rewards)).all():
            self.bad_rewards += int((~finite).sum())
            rewards = np.where(finite, rewards, -np.inf)
        return {self.name: Step(observations, rewards.astype(float), terminated, truncated, finals, self.everyone)}

    def close(self) -> None:
        self.pool.close()


def make_pool(source: EnvSource, config: Config, seeds: list[int]) -> Any:
    import envpool

    if source.id not in envpool.list_all_envs():
        raise UsageError(f"EnvPool does not have {source.id}. Use --env-backend gymnasium.")
    limits = [config.collector.max_frames_per_traj, source.spec and source.spec.max_episode_steps]
    options = {"max_episode_steps": min(limit for limit in limits if limit)} if any(limits) else {}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # its spaces warn of their own precision
            pool = envpool.make_gymnasium(
                source.id, num_envs=len(seeds), num_threads=1, seed=seeds, **options | source.kwargs
            )
            _ = pool.observation_space, pool.action_space
    except TypeError as error:
        raise UsageError(f"EnvPool refuses env.kwargs ({one_line(error)}). Use --env-backend gymnasium.") from None
    return pool


def choose_backend(source: EnvSource, config: Config) -> str:
    plain = config.multi_agent.copies == 1 and not source.scenario.parameters
    if config.env.backend == "envpool":
        require("envpool", "fast", "--env-backend envpool")
        if not plain:
            raise UsageError("multi_agent.copies and scenarios need --env-backend gymnasium.")
    if config.env.backend != "auto":
        return config.env.backend
    checked = plain and source.id in TRANSFERS_TO_GYMNASIUM and not source.kwargs
    return "envpool" if checked and importlib.util.find_spec("envpool") else "gymnasium"


def create_batch(source: EnvSource, specs: dict[str, PolicySpec], config: Config, seed: int, watch: Watch) -> BatchEnv:
    backend = EnvPoolBatch if choose_backend(source, config) == "envpool" else GymnasiumBatch
    return backend(source, specs, config, seed, watch)


def check_independent(envs: BatchEnv, source: EnvSource) -> None:
    """Call before the first reset."""
    games = envs.games if isinstance(envs, GymnasiumBatch) and source.is_users else []
    if len(games) > 1 and probes.share_state(games[0], games[1]):
        raise UnusableEnvironment(f"Copies of {source.id} in one process share their state. {probes.ONE_COPY_REMEDY}")
    for game in games:
        game.frames = 0
