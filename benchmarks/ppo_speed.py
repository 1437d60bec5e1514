"""PPO's steps a second on BipedalWalker-v3, ours against Stable-Baselines3's, each with the whole machine.

Both use RL Zoo's settings: separate 64-64 tanh networks, 32 environments, 2,048 steps a rollout, 10 epochs and
minibatches of 64. Neither stops its epochs early. Needs the `compare` extra.
"""

import argparse
import tempfile
import time
from pathlib import Path

from measure import train

ENV, ENVS = "BipedalWalker-v3", 32


def stable_baselines(steps: int, rollouts: int, processes: bool) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

    envs = VecNormalize(make_vec_env(ENV, ENVS, vec_env_cls=SubprocVecEnv if processes else DummyVecEnv))
    model = PPO(
        "MlpPolicy", envs, n_steps=steps, batch_size=64, n_epochs=10, gamma=0.999, clip_range=0.18, device="cpu"
    )
    began = time.monotonic()
    model.learn(rollouts * steps * ENVS)
    rate = model.num_timesteps / (time.monotonic() - began)
    envs.close()
    return rate


def ours(steps: int, rollouts: int, backend: str) -> float:
    settings = (
        f"collector.total_envs={ENVS} collector.num_steps={steps} network.hidden_sizes=[64,64] agent.gamma=0.999 "
        "agent.lr=3e-4 ppo.clip_epsilon=0.18 ppo.num_epochs=10 ppo.sub_batch_size=64 "
        "ppo.target_kl=null"
    )
    with tempfile.TemporaryDirectory() as scratch:
        words = ["--env", ENV, "--algo", "ppo", "--env-backend", backend, "--timesteps", rollouts * steps * ENVS]
        run = train(
            Path(scratch, "ppo"), *words, *settings.split(), "eval.interval_frames=1e9", "output.record_seconds=0.1"
        )
        # From the end of the warm-up to the end of the last update, as for Stable-Baselines3.
        first, *_, last = (record for record in run.records if "train/episodes" in record)
        print(f"  largest process {run.peak_megabytes} MB")
        return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num-steps", type=int, default=2048)
    parser.add_argument("--rollouts", type=int, default=1)
    parser.add_argument("--subprocesses", action="store_true", help="also try SubprocVecEnv, and take the faster")
    args = parser.parse_args()
    kinds = (False, True) if args.subprocesses else (False,)
    rates = [stable_baselines(args.num_steps, args.rollouts, processes) for processes in kinds]
    print("Stable-Baselines3:", ", ".join(f"{rate:,.0f} steps/s" for rate in rates))
    for backend in ("envpool", "gymnasium"):
        rate = ours(args.num_steps, args.rollouts, backend)
        print(f"hogwild on {backend}: {rate:,.0f} steps/s, {rate / max(rates):.2f} x")
