"""Each extra, installed alone, runs the command that the docs give for it. `dev` would hide what one lacks."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch
from helpers import ROOT, loopback_only

SHORT = "--timesteps 600 --workers 1 eval.episodes=1 eval.screen_episodes=1 collector.max_frames_per_traj=40"
COMMANDS = {
    "atari": [f"--env ALE/Pong-v5 {SHORT} env.warmup_steps=64"],
    "minigrid": [f"--env MiniGrid-DoorKey-8x8-v0 {SHORT}"],
    "robotics": [f"--env FetchReach-v4 --algo sac {SHORT}"],
    "mujoco": [f"--env Ant-v5 {SHORT}"],
    "multiagent": [
        f"--env {name} {SHORT}"
        for name in ("mpe2.simple_spread_v4:parallel_env", "connect_four_v3", "chess_v6", "leduc_holdem_v4")
    ],
    "nsgym": [f"--scenario cartpole {SHORT}"],
    "fast": [f"--env BipedalWalker-v3 --env-backend envpool {SHORT}"],
    "tune": [f"tune --env CartPole-v1 --trials 1 --confirm-seeds 2 {SHORT}"],
    "minari": [f"--env CartPole-v1 --demos pole/log-v0 {SHORT}"],
    "export": [f"export {ROOT}/trained_models/CartPole-v1.dat --onnx policy.onnx"],
    "wandb": [f"--env CartPole-v1 wandb.enabled=true wandb.mode=offline {SHORT}"],
    "ray": [f"--env CartPole-v1 --ray-address local {SHORT}"],
    "compare": [f"benchmark --env CartPole-v1 --trainers {ROOT}/examples/sb3/trainers.yaml --seeds 1 --timesteps 600"],
}


LOG = """
import gymnasium, minari
env = gymnasium.make("CartPole-v1")
first, actions = env.reset(seed=0)[0], [0, 1] * 4
seen, rewards, terminations, truncations, _ = map(list, zip(*map(env.step, actions)))
episode = minari.data_collector.EpisodeBuffer(
    observations=[first, *seen], actions=actions, rewards=rewards, terminations=terminations, truncations=truncations
)
minari.create_dataset_from_buffers("pole/log-v0", [episode], env=env)
"""


def new_venv(folder, *requirements, base=None):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    if base:
        (packages / "base.pth").write_text(str(base))
    subprocess.run([folder / "bin/pip", "install", "--quiet", "--no-compile", *requirements], check=True)
    return packages


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """What hogwild needs with no extra, installed once."""
    return new_venv(tmp_path_factory.mktemp("base"), f"torch=={torch.__version__.partition('+')[0]}", ROOT)


@pytest.mark.slow
@pytest.mark.parametrize("extra", COMMANDS)
def test_an_extra_is_enough_by_itself(extra, base, tmp_path, monkeypatch):
    new_venv(tmp_path / "venv", f"{ROOT}[{extra}]", base=base)
    if extra == "minari":
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
        subprocess.run([*loopback_only(), sys.executable, "-c", LOG], check=True)
    for words in COMMANDS[extra]:
        command = [*loopback_only(), tmp_path / "venv/bin/python", "-m", "hogwild", *words.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
