"""Gymnasium and PettingZoo environments, behind one `reset` and `step` that are keyed by agent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import Leaf
from hogwild.errors import UnusableEnvironment, UsageError


def _unpack(result: Any, length: int, complaint: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length or not isinstance(result[-1], dict | None):
        raise UsageError(complaint)
    return result


def _unpack_reset(result: Any) -> Any:
    return _unpack(result, 2, "The environment's reset uses the old Gym API. It must return (observation, info).")


def _unpack_step(result: Any) -> Any:
    if isinstance(result, tuple | list) and len(result) == 6:
        raise UsageError(
            "The environment's step returns six values, as Safety-Gymnasium's does. Move the cost into info, as "
            "--wrapper safety_gymnasium.wrappers:SafetyGymnasium2Gymnasium does, and bound it: --limit 'sum(cost)<=25'"
        )
    complaint = (
        "The environment's step does not return five values; four is the old Gym API. "
        "Return (observation, reward, terminated, truncated, info), or wrap it with shimmy."
    )
    return _unpack(result, 5, complaint)


def _refuse_batch(result: Any) -> None:
    for role, value in zip(("reward", "terminated", "truncated"), result[1:4], strict=True):
        if (count := np.size(value) if not hasattr(value, "numel") else value.numel()) != 1:
            raise UnusableEnvironment(
                f"The environment's step returns {count:,} values for {role}, where one copy has one. "
                "If it steps a batch of copies, make it a gymnasium.vector.VectorEnv."
            )


def _is_unusable(space: Any) -> bool:
    return isinstance(space, spaces.Space) and not isinstance(space, Leaf | spaces.Dict | spaces.Tuple)


def encodable(space: Any) -> Any:
    """A Dict without the entries that a network cannot read, such as text, unless they are all that it has."""
    if not isinstance(space, spaces.Dict):
        return space
    kept = [(key, encodable(child)) for key, child in space.items() if not _is_unusable(child)]
    return spaces.Dict(kept) if kept else space


def left_out(space: Any) -> list[str]:
    children = space.items() if isinstance(space, spaces.Dict) else ()
    own = [str(key) for key, child in children if _is_unusable(child)]
    return own + [f"{key}.{name}" for key, child in children for name in left_out(child)]


class Copies:
    """Independent Gymnasium environments, one for each agent."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs = {f"agent_{index}": env for index, env in enumerate(envs)}
        self.spaces = {agent: (encodable(env.observation_space), env.action_space) for agent, env in self.envs.items()}
        self.first, self.left_out = envs[0], left_out(envs[0].observation_space)
        self.infos: dict[str, Any] = {}
        """The latest `info` of each agent."""

    def reset(self, seed: int | None) -> dict[str, Any]:
        # The first copy takes the seed as it is, so that one agent sees exactly what Gymnasium users do.
        seeds = [None if seed is None else seed + (index << 64) for index in range(len(self.envs))]
        observations = {}
        for own_seed, (agent, env) in zip(seeds, self.envs.items(), strict=True):
            observations[agent], self.infos[agent] = _unpack_reset(env.reset(seed=own_seed))
        return observations

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        outcomes = {}
        for agent, action in actions.items():
            result = _unpack_step(self.envs[agent].step(action))
            if not (type(result[2]) is type(result[3]) is bool):
                _refuse_batch(result)
            outcomes[agent], self.infos[agent] = result[:4], result[4]
        return outcomes, len(actions)

    def render(self) -> Any:
        frames = [env.render() for env in self.envs.values()]
        return frames[0] if len(frames) == 1 or frames[0] is None else np.concatenate(frames, axis=1)

    def close(self) -> None:
        for env in self.envs.values():
            getattr(env, "close", lambda: None)()


class Parallel:
    """A PettingZoo parallel environment. Its agents may leave, or first appear, in mid-episode."""

    def __init__(self, env: Any) -> None:
        self.first = env
        self.keys = {str(agent): agent for agent in env.possible_agents}
        self.envs = dict.fromkeys(self.keys, env)
        self.spaces = {
            name: (encodable(env.observation_space(key)), env.action_space(key)) for name, key in self.keys.items()
        }
        self.left_out = sorted({name for key in env.possible_agents for name in left_out(env.observation_space(key))})
        self.infos: dict[str, Any] = {}
        self.render, self.close = env.render, env.close

    def reset(self, seed: int | None) -> dict[str, Any]:
        observations, infos = _unpack_reset(self.first.reset(seed=seed))
        self.infos = {str(agent): info for agent, info in (infos or {}).items()}
        return {str(agent): observations[agent] for agent in self.first.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        result = self.first.step({self.keys[agent]: action for agent, action in actions.items()})
        observations, rewards, terminations, truncations, infos = _unpack_step(result)
        self.infos = {str(agent): info for agent, info in (infos or {}).items()}
        playing, outcomes = set(self.first.agents), {}
        for name, key in self.keys.items():
            if name in actions or key in playing:
                # Without a last observation there is nothing to bootstrap from, so leaving is terminal.
                truncated = truncations.get(key, False) and key in observations
                terminated = terminations.get(key, False) or not (truncated or key in playing)
                outcomes[name] = (observations.get(key), rewards.get(key, 0.0), terminated, truncated)
        return outcomes, 1
