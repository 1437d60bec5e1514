"""Seats the policy that is being trained as its own opponent in turn-based games."""

from typing import Any

import numpy as np

from hogwild.envs.batches.interface import BatchEnv
from hogwild.envs.masks import with_mask
from hogwild.envs.turns import Player, Turns
from hogwild.learning.recurrent_state import RecurrentState
from hogwild.learning.rollout_writer import RolloutWriter


def seat_policy(batch: BatchEnv, writer: RolloutWriter) -> None:
    """Under a wrapper the policy sees other things than the game shows, so there it only meets `env.opponent`."""
    policy = writer.policy

    def new_player() -> Player | None:
        if writer.random.random() >= writer.config.env.self_play:
            return None
        memory = RecurrentState(policy, 1)

        def play(observation: Any, mask: np.ndarray | None) -> Any:
            seen = with_mask(observation, mask) if policy.observations.mask and mask is not None else observation
            memory.frames = memory.with_frame(writer.normalizer(policy.observations.encode([seen])))
            outputs, memory.state = writer.engine.act(memory.frames, memory.state, np.zeros(1, bool))
            return policy.actions.decode(policy.actor.choose(outputs, writer.random))[0]

        return play

    for env in getattr(batch, "envs", ()):
        for game in env.adapter.envs.values():
            if isinstance(game, Turns):
                game.new_player = new_player
