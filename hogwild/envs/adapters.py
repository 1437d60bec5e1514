"""Gymnasium and PettingZoo environments, behind one `reset` and `step` that are keyed by agent."""

from typing import Any

import numpy as np

from hogwild.errors import UsageError


def _unpack(result: Any, length: int, complaint: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length or not isinstance(result[-1], dict | None):
        raise UsageError(complaint)
    return result


def _unpack_reset(result: Any) -> Any:
    return _unpack(result, 2, "The environment's reset uses the old Gym API. It must return (observation, info).")[0]


def _unpack_step(result: Any) -> Any:
    complaint = (
        "The environment's step does not return five values; four is the old Gym API. "
        "Return (observation, reward, terminated, truncated, info), or wrap it with shimmy."
    )
    return _unpack(result, 5, complaint)[:4]


class Copies:
    """Independent Gymnasium environments, one for each agent."""

    def __init__(self, envs: list[Any]) -> None:
        self.envs = {f"agent_{index}": env for index, env in enumerate(envs)}
        self.spaces = {agent: (env.observation_space, env.action_space) for agent, env in self.envs.items()}
        self.first = envs[0]

    def reset(self, seed: int | None) -> dict[str, Any]:
        # The first copy takes the seed as it is, so that one agent sees exactly what Gymnasium users do.
        seeds = [None if seed is None else seed + (index << 64) for index in range(len(self.envs))]
        return {agent: _unpack_reset(env.reset(seed=seeds[i])) for i, (agent, env) in enumerate(self.envs.items())}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        return {agent: _unpack_step(self.envs[agent].step(action)) for agent, action in actions.items()}, len(actions)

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
        self.spaces = {name: (env.observation_space(key), env.action_space(key)) for name, key in self.keys.items()}
        self.render, self.close = env.render, env.close

    def reset(self, seed: int | None) -> dict[str, Any]:
        observations = _unpack_reset(self.first.reset(seed=seed))
        return {str(agent): observations[agent] for agent in self.first.agents}

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], int]:
        result = self.first.step({self.keys[agent]: action for agent, action in actions.items()})
        observations, rewards, terminations, truncations = _unpack_step(result)
        playing, outcomes = set(self.first.agents), {}
        for name, key in self.keys.items():
            if name in actions or key in playing:
                # Without a last observation there is nothing to bootstrap from, so leaving is terminal.
                truncated = truncations.get(key, False) and key in observations
                terminated = terminations.get(key, False) or not (truncated or key in playing)
                outcomes[name] = (observations.get(key), rewards.get(key, 0.0), terminated, truncated)
        return outcomes, 1
