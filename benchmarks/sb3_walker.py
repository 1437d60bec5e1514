"""Trains one Stable-Baselines3 algorithm on BipedalWalker-v3 for a fixed time, or scores the snapshots that it left.

The settings are those of RL Baselines3 Zoo 2.9. Scoring is separate, so it takes nothing from the training time.
"""

import argparse
import copy
import json
import pickle
import time
from pathlib import Path

import numpy as np
import psutil
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

ENV, ZOO_STEPS, SNAPSHOTS, EPISODES = "BipedalWalker-v3", 5_000_000, 5, 3


def create(algo: str, seed: int | None = None):
    envs = VecNormalize(make_vec_env(ENV, 16 if algo == "a2c" else 32, seed), gamma=0.99 if algo == "a2c" else 0.999)
    common = {"env": envs, "seed": seed, "device": "cpu"}
    if algo == "a2c":
        network = {"log_std_init": -2, "ortho_init": False}
        settings = {"n_steps": 8, "gae_lambda": 0.9, "vf_coef": 0.4, "learning_rate": lambda left: 0.00096 * left}
        return A2C("MlpPolicy", use_sde=True, policy_kwargs=network, **settings, **common)
    common |= {"gamma": 0.999, "clip_range": 0.18}
    if algo == "ppo":
        return PPO("MlpPolicy", n_steps=2048, batch_size=64, **common)
    network = {"ortho_init": False, "activation_fn": torch.nn.ReLU, "lstm_hidden_size": 64, "net_arch": [64]}
    return RecurrentPPO("MlpLstmPolicy", n_steps=256, batch_size=256, policy_kwargs=network, **common)


class Snapshots(BaseCallback):
    """Keeps the policy at even times. It stops between rollouts, once less than half of one would fit the cap."""

    def __init__(self, cap: float) -> None:
        super().__init__()
        self.cap, self.launched, self.taken, self.marks = cap, psutil.Process().create_time(), [], []
        self.over = False

    def _on_rollout_start(self) -> None:
        seconds = time.time() - self.launched
        self.over = bool(self.marks) and seconds + (seconds - self.marks[-1][0]) / 2 > self.cap
        self.marks.append((seconds, self.num_timesteps))
        if self.over or seconds >= len(self.taken) * self.cap / SNAPSHOTS:
            state = self.model.policy.state_dict(), self.training_env.obs_rms
            self.taken.append((seconds, *copy.deepcopy(state)))

    def _on_step(self) -> bool:
        return not self.over


def train(algo: str, seed: int, cap: float) -> None:
    create(algo, seed).learn(ZOO_STEPS, snapshots := Snapshots(cap))
    (began, _), *_, (ended, steps) = snapshots.marks
    Path("snapshots.pkl").write_bytes(pickle.dumps((steps / (ended - began), snapshots.taken)))


def score(algo: str, seed: int) -> None:
    rate, taken = pickle.loads(Path("snapshots.pkl").read_bytes())
    model, curve = create(algo), []
    envs = VecNormalize(make_vec_env(ENV, EPISODES, seed + 1000), training=False, norm_reward=False)
    for seconds, weights, envs.obs_rms in taken:
        model.policy.load_state_dict(weights)
        curve.append((seconds, float(np.mean(evaluate_policy(model, envs, EPISODES, return_episode_rewards=True)[0]))))
    print(json.dumps({"rate": rate, "curve": curve}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo", choices=["a2c", "ppo", "recurrent_ppo"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, help="train for this long; without it, score")
    args = parser.parse_args()
    train(args.algo, args.seed, args.seconds) if args.seconds else score(args.algo, args.seed)
