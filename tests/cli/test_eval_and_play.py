import ctypes.util
import os
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from helpers import CARTPOLE, CLASSIC, ROOT, awkward, custom, evaluate, hogwild, saved
from PIL import Image

from hogwild import Agent


@pytest.mark.parametrize("settings", [{}, {"env.frame_skip": 3, "env.frame_stack": 2}])
def test_eval_is_the_agent_playing_seed_plus_i(cli, settings):
    path = saved("Pendulum-v1", settings)
    agent, env, totals = Agent.load(path), gym.make("Pendulum-v1"), [0.0] * 3
    for index in range(3):
        observation, _ = env.reset(seed=7 + index)
        agent.reset()
        for _ in range(200):
            observation, reward, *_ = env.step(agent.act(observation))
            totals[index] += reward
    result = evaluate(cli, path, "--seed", 7, "--num-episodes", 3)
    assert result["episode_rewards"] == pytest.approx(totals, rel=1e-12)
    assert result["episode_lengths"] == [200] * 3
    assert [result[f"{name}_reward"] for name in ("mean", "std")] == pytest.approx([np.mean(totals), np.std(totals)])


def test_eval_repeats_exactly_even_with_global_randomness_and_chatter(cli):
    words = (saved(custom("Noisy")), "--env", custom("Noisy"), "--num-episodes", 3)
    assert evaluate(cli, *words) == evaluate(cli, *words) != evaluate(cli, *words, "--seed", 50)


@pytest.mark.parametrize("name", ["-a: b'.mp4", "é $(x).gif"])
def test_play_records_every_frame(cli, name):
    assert cli("play", CARTPOLE, f"--video={name}", "--max-episode-length", 7)[0] == 0
    if name.endswith(".gif"):
        assert Image.open(name).size == (600, 400)
        assert Image.open(name).n_frames > 1
    else:
        assert imageio_ffmpeg.count_frames_and_secs(Path(name).absolute())[0] == 8
    assert [path.name for path in Path().iterdir()] == [name]


def test_play_opens_a_window_or_says_why_not(cli, refused, monkeypatch):
    assert "length 5" in cli("play", CARTPOLE, "--max-episode-length", 5)[1]
    assert "cannot be drawn" in refused("play", saved(awkward("Match")), "--env", awkward("Match"), "--video", "a.mp4")
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "--video" in refused("play", CARTPOLE)


def test_the_classic_evaluation_flags_work(cli, refused):
    words = (
        "--env",
        "BipedalWalker-v3",
        "--load-model-dir",
        CLASSIC.parent,
        "--num-episodes",
        1,
        "--max-episode-length",
        3,
    )
    width = len(torch.load(CLASSIC)["lstm.weight_hh"]) // 4
    code, _, error = cli(
        "eval", *words, "--render", "--model", "MLP", "--gpu-id", -1, "--hidden-size", width, "--log-dir", "logs/"
    )
    assert (code, error) == (0, "")
    assert "length 3" in Path("logs/BipedalWalker-v3_mon_log").read_text()
    assert cli("eval", *words, "--hidden-size", 7, "--render", "False")[0] == 0
    assert "GPU 63" in refused("eval", *words, "--gpu-id", 63)
    torch.save({"conv1.weight": torch.zeros(1), "actor_linear.weight": torch.zeros(1)}, "conv.dat")
    assert "classic CONV model" in refused("eval", "conv.dat")


@pytest.mark.slow
@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="needs EGL")
def test_mujoco_is_recorded_without_a_display():
    bare = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")}
    done = hogwild(
        "play", ROOT / "trained_models/Ant-v5.dat", "--video", "ant.gif", "--max-episode-length", 2, env=bare
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert np.array(Image.open("ant.gif").convert("L")).std() > 10
