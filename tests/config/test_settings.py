import re
from pathlib import Path

import gymnasium
import pytest
from helpers import ROOT, awkward, custom

from hogwild import Trainer, UsageError
from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.config.flags import FLAGS
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import KEYS
from hogwild.paths import env_file_name
from hogwild.runtime.plan import plan_new
from hogwild.runtime.planning.request import Request

CARTPOLE = ("--env", "CartPole-v1")
TEXT = "# réglages\nagent:\n  lr: 3e-4\ncollector:\n  total_frames: 1e5\nrun_dir: mes essais/été\n"


def layer_of(*words):
    parser = arguments.training_parser()
    words, assignments = arguments.split_assignments(parser, list(words))
    return arguments.with_assignments(arguments.flag_layer(parser.parse_args(words)), assignments)


def test_each_layer_beats_the_one_below():
    Path("mine.yaml").write_text("agent: {gamma: 0.5, lr: 0.25}")
    config = plan_new(Request(layer_of("--env", "BipedalWalker-v3", "--config", "mine.yaml", "--lr", "0.125"))).config
    assert (config.optimizer.alpha, config.get("shaping.reward_scale")) == (0.99, 1.5)
    assert (config.agent.gamma, config.agent.lr) == (0.5, 0.125)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--workers 2", (16, 10, 2.4e-3, 0.7)),
        ("--workers 4", (9, 13, 1.96e-3, 0.5)),
        ("--workers 8", (5, 18, 1.62e-3, 0.5)),
        ("--workers 18", (2, 20, 1.17e-3, 0.5)),
        ("--workers 18 --num-envs 1 --lr 1e-4 --betas 0.95 0.99", (1, 10, 1e-4, 0.95)),
        ("--workers 8 --algo ppo", (2, 64, 1e-3, 0.9)),
        ("--workers 64 --algo ppo", (1, 16, 1e-3, 0.9)),
    ],
)
def test_a3c_presets_adapt_to_many_workers_and_given_settings_do_not(words, expected, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.resources.check_memory", lambda *_: None)
    config = plan_new(Request(layer_of("--env", "BipedalWalker-v3", *words.split()))).config
    assert (config.num_envs, config.collector.num_steps, config.agent.lr, config.optimizer.betas[0]) == expected


@pytest.mark.parametrize(
    ("words", "lr"),
    [
        ("BipedalWalker-v3 --model MLP", 2.4e-3),
        ("BipedalWalker-v3 --model CONV", 1.2e-3),
        ("BipedalWalker-v3 --model CONV --lr 0.01", 0.01),
        ("BipedalWalkerHardcore-v3 --model CONV", 8e-4),
    ],
)
def test_an_encoder_gets_its_own_preset_where_there_is_one(words, lr):
    assert plan_new(Request(layer_of("--workers", "2", "--env", *words.split()))).config.agent.lr == lr


def test_mpe2_tasks_get_a_short_horizon():
    assert plan_new(Request(layer_of("--env", "mpe2.simple_spread_v4:parallel_env"))).config.agent.gamma == 0.9


def test_lists_of_values_do_not_swallow_settings():
    words = (
        "--gpu-ids -1 seed=3 --env-kwargs g=9.5 seed_file=a,b on=false agent.lr=1e-4 --betas 0.5 0.6 --load algo=ppo"
    )
    config = loading.build(layer_of(*words.split(), "collector.total_frames=150_000", "--rew-clip", "-1e1"))
    assert config.env.kwargs == {"g": 9.5, "seed_file": "a,b", "on": False}
    assert (config.seed, config.algo, config.agent.lr, config.training.load) == (3, "ppo", 1e-4, "auto")
    assert (config.optimizer.betas, config.collector.total_frames, config.get("shaping.reward_floor")) == (
        [0.5, 0.6],
        150_000,
        -10,
    )


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "a\\${b", "1e3", "no", "x: y # z", "é $(ls) `id`", "2026-01-01"])
def test_text_stays_text_through_the_command_line_and_the_saved_file(text):
    config = loading.build(layer_of("--log-dir", text), {"env.kwargs": {"name": text}})
    Path("saved.yaml").write_text(loading.to_yaml(config))
    assert config.output.log_dir == config.env.kwargs["name"] == text
    assert loading.build(loading.read_file(Path("saved.yaml"))) == config


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_as_people_save_them(encoding, newline):
    path = Path("mes réglages.yaml")
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    config = loading.build(loading.read_file(path))
    assert (config.agent.lr, config.collector.total_frames, config.run_dir) == (3e-4, 100_000, "mes essais/été")


def test_a_file_extends_a_preset():
    Path("mine.yaml").write_text("extends: ppo_frozenlake\nagent: {gamma: 0.5}")
    config = loading.build(loading.read_file(Path("mine.yaml")))
    assert (config.algo, config.env.id, config.agent.gamma) == ("ppo", "FrozenLake-v1", 0.5)


@pytest.mark.parametrize("path", sorted(loading.PRESETS.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_preset_is_valid_and_applies_by_itself_to_its_environment(path):
    layer = loading.read_file(path)
    config = loading.build(layer)
    if config.env.id:
        assert packaged(config.algo, config.env.id, False, config.network.model).items() >= layer.items()


ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 8}]\n" for i in range(12))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"#" * 300_000, "256 KiB"),
        (ALIASES.encode(), "10000"),
        (b"a: &a [*a]", "recursive"),
        (b"a: " + b"[" * 9000, "32 levels"),
        (b"seed: 1\nseed: 2", "duplicate key"),
        (b"agent:\n\tlr: 1\n  gamma: 1", "line 2"),
        (b"- seed", "key: value"),
        (b"42", "settings"),
        (b"run_dir: \xe9t\xe9", "UTF-8"),
        (b"seed: !!python/object/apply:os.getpid []", "constructor"),
        (b"extends: bad.yaml", "extends itself"),
        (b"agent: {learning_rate: 1}", "agent.learning_rate"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused(refused, content, cause):
    Path("bad.yaml").write_bytes(content)
    assert cause in refused("--config", "bad.yaml")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((), "--env"),
        (("--env", "CartPol-v1"), "Did you mean CartPole-v1?"),
        (("--env", "absent.py:Arm"), "does not exist"),
        (("--env", "absent.module:Arm-v0"), "No module named"),
        (("--env", awkward("Macth")), "Did you mean Match?"),
        (("--env", custom("TextObservation")), "['note'] is Text"),
        (("--env", custom("SequenceAction")), "action space is Sequence"),
        (("--env", custom("OldStep")), "terminated, truncated"),
        (("--env", custom("OldReset")), "old Gym API"),
        (("--env", custom("WrongShape")), "shape (5,)"),
        (("--env", "mpe2.simple_adversary_v3:env"), "same spaces"),
        (("--env", custom("Relay"), "multi_agent.policies.*=all"), "different spaces"),
        (("--env", custom("Relay"), "multi_agent.policies.stayer=a"), "gives sprinter no policy"),
        (("--env", awkward("Match"), "--stop-when-solved"), "--solved-reward"),
        (("--env", awkward("Match"), "--env-backend", "envpool"), "EnvPool cannot make"),
        ((*CARTPOLE, "--env-kwargs", "mass=3"), "mass"),
        ((*CARTPOLE, "agent.gama=0.9"), "Did you mean agent.gamma?"),
        ((*CARTPOLE, "lr=0.1"), "Did you mean agent.lr?"),
        ((*CARTPOLE, "--wrokers", "2"), "Did you mean --workers?"),
        ((*CARTPOLE, "--gamma", "1.5"), "less than or equal to 1"),
        ((*CARTPOLE, "--lr", "nan"), "finite"),
        ((*CARTPOLE, "--lr", "fast"), "agent.lr"),
        ((*CARTPOLE, "--workers", "0"), "collector.workers"),
        ((*CARTPOLE, "--timesteps", "1.5"), "collector.total_frames"),
        ((*CARTPOLE, "--algo", "trpo"), "'a3c', 'a2c', 'a2c_v2', 'ppo'"),
        ((*CARTPOLE, "--betas", "0.9"), "at least 2 items"),
        ((*CARTPOLE, "agent.hidden_sizes=[[1]]"), "network.hidden_sizes"),
        ((*CARTPOLE, "--gpu-ids", "0", "63"), "GPU 63"),
        ((*CARTPOLE, "--hidden-size", "65536"), "GiB of memory"),
        ((*CARTPOLE, "--num-envs", "4096", "--num-steps", "1000000"), "GiB of memory"),
        ((*CARTPOLE, "--load", "absent.dat"), "absent.dat"),
        ((*CARTPOLE, "--load-rms-data"), "obs_rms_CartPole-v1"),
        (("--config", "absent.yaml"), "absent.yaml"),
        (("--config-name", "ppo_cartpol"), "Did you mean ppo_cartpole?"),
        (("--resume", "absent"), "no run to resume"),
        (("eval",), "Name a model"),
        (("eval", *CARTPOLE), "trained_models/CartPole-v1.dat"),
        (("eval", *CARTPOLE, "--num-episodes", "0"), "--num-episodes"),
        (("play", *CARTPOLE, "--video", "out.avi"), ".mp4 or .gif"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(refused, words, cause):
    assert cause in refused(*words)
    assert not list(Path().iterdir())


def test_the_trainer_refuses_an_unknown_argument():
    with pytest.raises(UsageError, match="Did you mean timesteps"):
        Trainer("CartPole-v1", timestep=5)


@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "../../x", "a b/é.py:Arm", "m:..", "x" * 999])
def test_an_id_becomes_one_harmless_file_name(env_id):
    name = env_file_name(env_id)
    assert Path(name).name == name
    assert 0 < len(name) < 200
    assert name[0] not in ".-"


def test_the_docs_list_every_key_and_flag():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert [key for key, item in KEYS.items() if f"`{key}`" not in page or item.meaning not in page] == []
    assert [flag for flag in FLAGS if f"{flag}`" not in page] == []


def test_no_python_file_names_an_environment():
    names = {re.sub(r"-v\d+$", "", name) for name in gymnasium.registry if "/" not in name} | {"mpe2"}
    for path in (ROOT / "hogwild").rglob("*.py"):
        assert not names & set(re.findall(r"\w+", path.read_text())), path


def test_the_help_is_grouped_and_gives_choices_defaults_and_examples():
    text = " ".join(arguments.training_parser().format_help().split())
    for expected in ("optimizer:", "a3c, a2c, a2c_v2, ppo, sac, dqn. Default: a3c", "examples: hogwild --env"):
        assert expected in text
