"""PettingZoo's parallel environments, whose agents may leave or first appear in mid-episode."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.adapters import as_reward, encodable, refuse_batch, unpack_reset, unpack_step
from hogwild.envs.backends.copies import Copies, usable_rewards
from hogwild.envs.batch import FAILURE, Step, Watch, close_env
from hogwild.envs.masks import find_mask, shown_mask


class AgentCopies:
    """Independent Gymnasium environments as the agents of one parallel environment, for `multi_agent.copies`."""

    def __init__(self, envs: list[Any]) -> None:
        self.agent_copies = envs
        self.envs = {f"agent_{index}": env for index, env in enumerate(envs)}
        self.possible_agents = list(self.envs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.agent_copies[0], name)

    def observation_space(self, agent: str) -> Any:
        return self.envs[agent].observation_space

    def action_space(self, agent: str) -> Any:
        return self.envs[agent].action_space

    def reset(self, seed: int | None = None) -> tuple[dict[str, Any], ...]:
        # The first copy takes the seed as it is, so that one agent sees exactly what Gymnasium users do.
        seeds = [None if seed is None else seed + (index << 64) for index in range(len(self.envs))]
        results = [unpack_reset(env.reset(seed=own)) for own, env in zip(seeds, self.agent_copies, strict=True)]
        self.agents = list(self.envs)
        return tuple(dict(zip(self.agents, column, strict=True)) for column in zip(*results, strict=True))

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        results = {agent: unpack_step(self.envs[agent].step(action)) for agent, action in actions.items()}
        for result in results.values():
            refuse_batch(result)
        self.agents = [agent for agent, result in results.items() if not (result[2] or result[3])]
        return tuple(dict(zip(results, column, strict=True)) for column in zip(*results.values(), strict=True))

    def render(self) -> Any:
        frames = [env.render() for env in self.agent_copies]
        return frames[0] if frames[0] is None else np.concatenate(frames, axis=1)

    def close(self) -> None:
        for env in self.agent_copies:
            close_env(env)


class Parallel(Copies):
    """An agent that is given no new observation keeps its last one."""

    def __init__(self, first: Any, make: Callable[[], Any], copies: int, config: Config, watch: Watch) -> None:
        self.keys = list(first.possible_agents)
        super().__init__(first, make, copies, config, watch)
        self.pays_after_leaving = False
        """Once that is seen, an agent's episode lasts as long as its copy's, so that it learns from such rewards."""
        self.present = self.playing.copy()
        self.showing_masks: set[int] = set()

    def _spaces(self) -> dict[str, tuple[Any, Any]]:
        env = self.first
        return {str(key): (encodable(env.observation_space(key)), env.action_space(key)) for key in self.keys}

    def _read_mask(self, slot: int, ended: bool) -> None:
        index, agent = divmod(slot, len(self.keys))
        env = self.opened[index]
        holders = (
            self.raw[slot],
            self.latest_infos[slot],
            env.agent_copies[agent] if isinstance(env, AgentCopies) else env,
        )
        if codec := self.masked.get(self.agents[agent]):
            if not ended and (len(self.masked) == 1 or find_mask(*holders)[0]):
                self.showing_masks.add(agent)
            self.masks[slot] = shown_mask(*holders, codec, ended or agent not in self.showing_masks)

    def _note(self, index: int, observations: dict[Any, Any], infos: dict[Any, Any] | None) -> list[int]:
        """Returns the slots that have a new observation."""
        slots = []
        agents = set(self.opened[index].agents)
        for slot, key in enumerate(self.keys, index * len(self.keys)):
            self.present[slot] = key in agents
            self.latest_infos[slot] = (infos or {}).get(key, {})
            if observations.get(key) is not None:
                self.raw[slot] = observations[key]
                slots.append(slot)
        return slots

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> np.ndarray:
        slots = []
        for index, seed in zip(copies, seeds or itertools.repeat(None), strict=False):
            with self.watch:
                result = unpack_reset(self.opened[index].reset(seed=seed))
            own = slice(index * len(self.keys), (index + 1) * len(self.keys))
            slots += self._note(index, *result)
            self.playing[own] = self.present[own]
            self.lengths[index] = 0
        return self._encode(slots, ~self.present)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        count = len(self.keys)
        active = self.everyone if active is None else active
        moves = [codec.split(actions[agent::count]) for agent, (_, codec) in enumerate(self.codecs)]
        acted = self.stepping(active)
        rewards = np.zeros(self.slots)
        slots = []
        was_present = self.present.copy()
        terminated = np.zeros_like(acted)
        truncated = np.zeros_like(acted)
        for index in np.flatnonzero(active).tolist():
            env = self.opened[index]
            own = list(enumerate(self.keys, index * count))
            chosen = {key: moves[slot % count][index] for slot, key in own if self.present[slot]}
            with self.watch:
                seen, paid, terminations, truncations, infos = unpack_step(env.step(chosen))
            slots += self._note(index, seen, infos)
            self.frames += len(chosen) if isinstance(env, AgentCopies) else 1
            for slot, key in own:
                rewards[slot] = as_reward(paid.get(key, 0.0))
                terminated[slot] = terminations.get(key, False)
                # Without a last observation there is nothing to bootstrap from, so leaving is then terminal.
                truncated[slot] = truncations.get(key, False) and key in seen
        self.lengths += active
        self.present &= ~(terminated | truncated)
        self.pays_after_leaving |= bool(rewards[~(was_present | self.present)].any())
        over = active & ~self.present.reshape(-1, count).any(1)
        self.playing = self.present | (self.playing & self.pays_after_leaving & ~over.repeat(count))
        ended = acted & ~self.playing
        truncated &= ended & ~terminated
        observations = self._encode(slots, ~self.present)
        failed = ended & (self.read(FAILURE) > 0)
        return Step(observations, usable_rewards(self, rewards), ended & ~truncated, truncated, acted, over, failed)
