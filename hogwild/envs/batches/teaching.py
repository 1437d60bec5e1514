"""Asks the teacher what it would do in the states that the policy reaches."""

import copy
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.envs.batches.simulator import Simulator, each_array
from hogwild.envs.multi_agent import MultiAgentEnv, Observer
from hogwild.envs.rules import Rule
from hogwild.envs.spaces import ActionCodec

# A rule runs in Python, once for each copy, so it labels only the first of a large batch.
LABELLED_COPIES = 32
SAMPLED_STEPS, SAMPLED_SECONDS = 1000, 1.0


class Teacher(Observer):
    """Beside one environment. It is asked on every frame, since a rule with a memory counts on that."""

    def __init__(self, rule: Callable[..., Any], env: MultiAgentEnv) -> None:
        self.rules = {agent: Rule(rule, spaces[1]) for agent, spaces in env.adapter.spaces.items()}
        self.actions: dict[str, Any] = {}

    def began(self, env: MultiAgentEnv) -> None:
        for rule in self.rules.values():
            rule.reset()
        self.stepped(env, {}, {})

    def stepped(self, env: MultiAgentEnv, actions: dict[str, Any], results: dict[str, Any]) -> None:
        with env.watch:
            self.actions |= {agent: self.rules[agent].act_in(env, agent) for agent in env.observations}


def encode_labels(codec: ActionCodec, actions: list[Any]) -> np.ndarray:
    """As a policy's flat actions. None, for an agent that has not yet played, gives zeros."""
    labels, rows = np.zeros((len(actions), codec.size), np.float32), [i for i, a in enumerate(actions) if a is not None]
    if rows:
        each = [codec.flatten(actions[row], 1) for row in rows]
        labels[rows] = codec.encode_parts([np.concatenate(parts) for parts in zip(*each, strict=True)])
    return labels


class BatchTeacher:
    """Beside a batched simulator."""

    def __init__(self, rule: Callable[..., Any], simulator: Simulator) -> None:
        self.simulator = simulator
        self.rules = [Rule(rule, simulator.action_space) for _ in range(min(simulator.size, LABELLED_COPIES))]

    def ask(self, began: np.ndarray) -> None:
        """Call after each reset and step, with the copies that now show an episode's first observation."""
        simulator, actions = self.simulator, []
        with simulator.watch:
            for row, rule in enumerate(self.rules):
                if began[row]:
                    rule.reset()
                seen = each_array(operator.itemgetter(row), simulator.raw)
                mask = None if simulator.masks is None else simulator.masks[row]
                actions.append(None if simulator.resetting[row] else rule(seen, mask))
        self.labels = encode_labels(simulator.actions, actions)


def teacher_actions(env: MultiAgentEnv, rule: Rule) -> np.ndarray:
    """The labels of a short play by the teacher itself. For one agent."""
    (agent,), deadline, actions = env.adapter.spaces, time.monotonic() + SAMPLED_SECONDS, list[Any]()
    while len(actions) < SAMPLED_STEPS and time.monotonic() < deadline:
        if not (actions and env.observations):
            env.reset(len(actions))
            rule.reset()
        actions.append(copy.deepcopy(rule.act_in(env, agent)))
        env.step({agent: actions[-1]})
    return encode_labels(rule.codec, actions)
