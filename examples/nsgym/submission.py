"""The shipped models as NS-Gym agents. Run this file to play them on the packaged scenarios."""

import argparse
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
from ns_gym import base

from hogwild import Agent
from hogwild.config import loading
from hogwild.extensions.scenarios.scenario import REVEALED, make_nonstationary, read_scenario, visible

ENV_IDS = ("CartPole-v1", "FrozenLake-v1", "Ant-v5")
MODELS = Path(os.environ.get("HOGWILD_MODELS") or Path(__file__).resolve().parents[2] / "trained_models")


class HogwildAgent(base.Agent):
    def __init__(self, model: Path) -> None:
        super().__init__()
        self.agent = Agent.load(model)

    def get_action(self, obs: dict[str, Any], **kwargs: Any) -> Any:
        # The harness has no reset hook.
        if obs["relative_time"] == 0:
            self.agent.reset()
        return self.agent.act(visible(obs, self.agent.model.config.get("scenario.notify")))

    def act(self, obs: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return self.get_action(obs)


def get_agent(env_id: str, notify: str = "notify-none") -> HogwildAgent:
    """The shipped models read only the state, so one model serves every level."""
    if env_id not in ENV_IDS:
        raise ValueError(f"There is no agent for {env_id!r}. Choose from {', '.join(ENV_IDS)}.")
    if notify not in REVEALED:
        raise ValueError(f"Unknown level {notify!r}. Choose from {', '.join(REVEALED)}.")
    return HogwildAgent(MODELS / f"{env_id}.dat")


def parser() -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=__doc__)
    result.add_argument("--notify", choices=REVEALED, default="notify-none")
    result.add_argument("--num-episodes", type=int, default=5)
    return result


def main() -> None:
    args = parser().parse_args()
    for env_id in ENV_IDS:
        scenario = loading.build(read_scenario(env_id), {"scenario.notify": args.notify}).scenario
        env, agent, total = make_nonstationary(gym.make(env_id), scenario), get_agent(env_id, args.notify), 0.0
        for seed in range(args.num_episodes):
            (obs, _), over = env.reset(seed=seed), False
            while not over:
                obs, reward, terminated, truncated, _ = env.step(agent.get_action(obs))
                total, over = total + reward, terminated or truncated
        print(f"{env_id}: mean reward {total / args.num_episodes:.2f} over {args.num_episodes} episodes")


if __name__ == "__main__":
    main()
