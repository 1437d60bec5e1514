"""Seats the policy that is being trained as its own opponent."""

from typing import Any

import numpy as np

from hogwild.envs.batch import BatchEnv
from hogwild.envs.masks import with_mask
from hogwild.envs.turns import Player, Turns
from hogwild.extension import Extension


class SelfPlay(Extension):
    """Under a wrapper the policy sees other things than the game shows, so there it only meets `env.opponent`."""

    def plan(self, planning: Any) -> None:
        if not planning.task.takes_turns:
            planning.source.extensions.remove(self)

    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        for env in envs.opened:  # type: ignore[attr-defined]
            for game in getattr(env, "agent_copies", [env]):
                if isinstance(game, Turns):
                    game.new_player = self.new_player
        return envs

    def new_player(self) -> Player | None:
        actor = next(iter(self.process.actors.values()))
        if actor.random.random() >= self.settings.self_play or not hasattr(actor, "normalizer"):
            return None
        policy = actor.policy
        inputs = np.zeros((1, policy.input_size), np.float32)
        state = np.zeros((2, 1, policy.state_size), np.float32)

        def move(observation: Any, mask: np.ndarray | None) -> Any:
            nonlocal inputs, state
            seen = with_mask(observation, mask) if policy.observations.mask and mask is not None else observation
            inputs = policy.with_frame(inputs, actor.normalizer(policy.observations.encode([seen])))
            outputs, state = actor.algorithm.engine.act(inputs, state, np.zeros(1, bool))
            policy.recall(inputs, actions := policy.actor.choose(outputs, actor.random))
            return policy.actions.decode(actions)[0]

        return move
