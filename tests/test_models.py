"""Models in and out: files, eval, play, export, the classic format and publishing."""

import ctypes.util
import dataclasses
import json
import os
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import onnxruntime
import pytest
import torch
from helpers import FIXTURES, ROOT, Bench, awkward, custom, hogwild
from PIL import Image

from hogwild import Agent, Trainer, UsageError, checkpoint, model_store, publishing
from hogwild.checkpoint import Evaluation
from hogwild.env_source import EnvSource
from hogwild.spaces import leaves, pick

CLASSIC = FIXTURES / "classic/trained_models/BipedalWalker-v3.dat"
EXPECTED = json.loads((FIXTURES / "classic/expected.json").read_text())
CARTPOLE = FIXTURES / "version1/best.dat"


def saved(env, settings=None):
    bench = Bench(env, settings)
    for _ in range(3):
        bench.learn(bench.collect(), lr=0.01)
    checkpoint.save(bench.shared.snapshot(), Path("model.dat"))
    return Path("model.dat")


def evaluate(cli, *words):
    code, output, error = cli("eval", *words, "--json")
    assert code == 0, error
    return json.loads(output)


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


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("BipedalWalker-v3", None),
        (awkward("Lopsided"), {"algo": "ppo", "agent.head": "squashed"}),
        (custom("Everything"), {"env.frame_stack": 2, "env.frame_skip": 3}),
        (custom("Picture"), {"env.grayscale": True, "env.resize": 12}),
    ],
    ids=["classic-walker", "float64", "nested", "pixels"],
)
def test_onnx_runtime_matches_the_agent_over_a_whole_episode(cli, env, settings):
    path = saved(env, settings) if settings else CLASSIC
    assert cli("export", path, "--onnx", "policy.onnx")[0] == 0
    session, agent, env = onnxruntime.InferenceSession("policy.onnx"), Agent.load(path), EnvSource(env).make()
    memory = {
        i.name: np.zeros((1, i.shape[1]), np.float32) for i in session.get_inputs() if "observation" not in i.name
    }
    (observation, _), over = env.reset(seed=0), False
    while not over:
        inputs = {
            ".".join(map(str, ("observation", *route))): np.asarray(pick(observation, route), leaf.dtype)[None]
            for route, leaf in leaves(env.observation_space)
        }
        outputs = dict(zip((o.name for o in session.get_outputs()), session.run(None, inputs | memory), strict=True))
        memory, action = {name: outputs[f"next_{name}"] for name in memory}, agent.act(observation)
        for route, _ in leaves(env.action_space):
            np.testing.assert_allclose(
                outputs[".".join(map(str, ("action", *route)))][0], pick(action, route), atol=1e-4
            )
        observation, _, terminated, truncated, _ = env.step(action)
        over = terminated or truncated


def test_the_classic_model_gives_its_expected_actions_and_rewards(cli):
    agent = Agent.load(CLASSIC)
    for step in EXPECTED["first_steps"]:
        np.testing.assert_allclose(agent.act(np.array(step["observation"], np.float32)), step["action"], atol=1e-4)
    result = evaluate(cli, "--env", "BipedalWalker-v3", "--load-model-dir", CLASSIC.parent, "--num-episodes", 10)
    assert np.median(result["episode_rewards"]) == pytest.approx(307.4, abs=2)


def test_training_starts_from_a_classic_model_with_frozen_statistics():
    options = {"load": True, "load_rms_data": True, "load_model_dir": CLASSIC.parent, "lr": 1e-9}
    result = Trainer("BipedalWalker-v3", timesteps=2000, workers=1, eval={"screen_episodes": 3}, **options).run()
    trained, original = (model_store.open_model(path).policies["default"] for path in (result.best_model, CLASSIC))
    assert np.array_equal(trained.observations.pack(), original.observations.pack())
    torch.testing.assert_close(trained.weights, original.weights)


@pytest.mark.parametrize("path", sorted((ROOT / "trained_models").glob("*.dat")), ids=lambda path: path.stem)
def test_a_shipped_model_is_small_and_plays_its_environment(cli, path):
    model = checkpoint.load(path)
    assert path.stat().st_size < 5e6
    statistics = model_store.read_statistics(model_store.statistics_path(path, ".json"))
    assert np.array_equal(statistics["default"].pack(), model.policies["default"].observations.pack())
    assert evaluate(cli, path, "--num-episodes", 1, "--max-episode-length", 20)["episode_lengths"][0] > 1


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_no_file_can_run_code(refused):
    shutil.copytree(FIXTURES / "classic", "classic")
    Path("classic/rms_data/obs_rms_BipedalWalker-v3.pkl").write_bytes(pickle.dumps(Trap()))
    torch.save({"format": "hogwild", "version": 1, "settings": Trap()}, "trap.dat")
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    assert "not allowed" in refused("eval", "classic/trained_models/BipedalWalker-v3.dat")
    assert "other than tensors" in refused("eval", "trap.dat")
    for env_id in ("trap.py:Env", "trap:Env-v0"):
        model = checkpoint.load(CARTPOLE)
        model.config.env.id = env_id
        Path("run").mkdir(exist_ok=True)
        checkpoint.save(model, Path("run/latest.dat"))
        Agent.load("run/latest.dat")
        assert f"hogwild eval run/latest.dat --env {env_id}" in refused("eval", "run/latest.dat")
        assert "--env" in refused("--load", "run/latest.dat")
        assert "--env" in refused("--resume", "run")
    assert not Path("sprung").exists()


def edited(change):
    data = torch.load(CARTPOLE, weights_only=True)
    change(data)
    torch.save(data, "bad.dat")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("bad.dat").write_bytes(CARTPOLE.read_bytes()[:-100]), "truncated"),
        (lambda: Path("bad.dat").write_text("a shopping list"), "not a"),
        (lambda: torch.save(torch.nn.Linear(1, 1).state_dict(), "bad.dat"), "not a hogwild model"),
        (lambda: torch.save(torch.zeros(1), "bad.dat"), "not a hogwild model"),
        (lambda: shutil.copy(CLASSIC, "bad.dat"), "obs_rms_bad.pkl"),
        (lambda: edited(lambda data: data.update(version=2)), "newer format version 2"),
        (lambda: edited(lambda data: data.pop("policies")), "'policies' is missing"),
        (lambda: edited(lambda data: data["settings"]["agent"].update(hidden_size=65536)), "do not match"),
        (lambda: edited(lambda data: data["policies"]["default"]["weights"]["lstm.bias_ih"].fill_(np.nan)), "NaN"),
    ],
    ids=range(9),
)
def test_a_bad_file_gets_one_line(refused, spoil, cause):
    spoil()
    for words in (("eval", "bad.dat"), ("export", "bad.dat", "--onnx", "x.onnx"), ("--load", "bad.dat")):
        assert cause in refused(*words)
    with pytest.raises(UsageError, match=cause):
        Agent.load("bad.dat")


def test_a_model_must_fit_its_environment(refused):
    assert "does not fit Acrobot-v1" in refused("eval", CARTPOLE, "--env", "Acrobot-v1")
    assert "does not fit Pendulum-v1" in refused("--load", CARTPOLE, "--env", "Pendulum-v1")
    assert "agent.hidden_size" in refused("--load", CARTPOLE, "--hidden-size", 9)
    assert "do not fit" in refused("--env", "Acrobot-v1", "--load-rms-data", CARTPOLE)


def test_publishing_never_replaces_a_better_or_an_unscored_model():
    model, path = checkpoint.load(CARTPOLE), Path("trained_models/CartPole-v1.dat")
    for mean, kept in ((10, 10), (5, 10), (20, 20)):
        publishing.publish(dataclasses.replace(model, evaluation=Evaluation(mean, 0, 100)), path)
        assert checkpoint.load(path).evaluation.mean == kept
    shutil.copy(CLASSIC, path)
    assert "no score" in publishing.publish(model, path)
    assert path.read_bytes() == CLASSIC.read_bytes()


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
    assert "used in place of 7" in cli("eval", *words, "--hidden-size", 7, "--render", "False")[2]
    assert "GPU 63" in refused("eval", *words, "--gpu-id", 63)
    torch.save({"conv1.weight": torch.zeros(1), "actor_linear.weight": torch.zeros(1)}, "conv.dat")
    assert "classic CONV model" in refused("eval", "conv.dat")


@pytest.mark.skipif(not ctypes.util.find_library("EGL"), reason="needs EGL")
def test_mujoco_is_recorded_without_a_display():
    bare = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "MUJOCO_GL")}
    done = hogwild(
        "play", ROOT / "trained_models/Ant-v5.dat", "--video", "ant.gif", "--max-episode-length", 2, env=bare
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
    assert np.array(Image.open("ant.gif").convert("L")).std() > 10
