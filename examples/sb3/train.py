"""Trains with Stable-Baselines3's defaults, and logs greedy evaluations to TensorBoard."""

import argparse

import gymnasium as gym
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("algo", choices=["a2c", "ppo"])
parser.add_argument("--env", required=True)
parser.add_argument("--logdir", required=True)
for name in ("timesteps", "seed", "eval-episodes", "eval-interval"):
    parser.add_argument(f"--{name}", type=int, required=True)
args = parser.parse_args()

evaluation = EvalCallback(
    Monitor(gym.make(args.env)), n_eval_episodes=args.eval_episodes, eval_freq=args.eval_interval, verbose=0
)
model = {"a2c": A2C, "ppo": PPO}[args.algo]("MlpPolicy", args.env, seed=args.seed, tensorboard_log=args.logdir)
model.learn(args.timesteps, callback=evaluation)
