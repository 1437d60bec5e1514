"""Values as people type them."""

from pathlib import Path

import pytest

from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.config.renamed import RENAMED
from hogwild.config.values import parse_env_kwargs, split_sweep
from hogwild.extensions.scenarios.scenario import read_scenario

TYPED = [
    ("seed", "0042", 42),
    *(
        ("collector.total_frames", text, 10**6)
        for text in ("1,000,000", "1.000.000", "1 000 000", "1'000'000", "1M", "1e6")
    ),
    *(("collector.total_frames", text, 500_000) for text in ("500k", "500K", "0.5M", "0,5m", "500,000", "500_000")),
    *(("agent.lr", text, 0.001) for text in ("0,001", ".001", "1E-3", "1,0e-3")),
    *(
        ("agent.hidden_sizes", text, [128, 128])
        for text in ("128,128", "128 128", "(128, 128)", "[128,128]", "128;128")
    ),
    *(("agent.lr_min", text, None) for text in ("None", "null", "none")),
    ("agent.model", "None", None),
    ("eval.solved_reward", "-.5", -0.5),
    ("eval.solved_reward", "1.000", 1.0),
    ("algo", "PPO", "ppo"),
    ("algo", "A2C-v2", "a2c_v2"),
    ("optimizer.name", "adam", "Adam"),
    ("optimizer.amsgrad", "TRUE", True),
    ("run_dir", "0042", "0042"),
]


@pytest.mark.parametrize(("key", "text", "expected"), TYPED)
def test_a_value_reads_alike_on_the_command_line_and_in_a_file(key, text, expected):
    Path("mine.YAML").write_text(f"{key.upper()}: {text}\n")
    for layer in (arguments.with_assignments({}, [(key, text)]), loading.read_file(Path("mine.YAML"))):
        assert loading.build(layer).get(RENAMED.get(key, key)) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            ["t=12:30", "b=-.5", "n=0042", "x=None", "d=2026-01-01"],
            {"t": "12:30", "b": -0.5, "n": 42, "x": None, "d": "2026-01-01"},
        ),
        *((words, {"a": 1, "b": 2}) for words in (["a=1,b=2"], ["a=1,", "b=2"], ["a=1; b=2"], ["a=1 b=2"])),
        (["a=[1,2],b={c: 010}"], {"a": [1, 2], "b": {"c": 10}}),
        (["a='x,y=1'", "b=x,y", "c=say x=1"], {"a": "x,y=1", "b": "x,y", "c": "say x=1"}),
    ],
)
def test_environment_arguments(words, expected):
    assert parse_env_kwargs(words) == expected
    Path("saved.yaml").write_text(loading.to_yaml({"env.kwargs": expected | {"word": "None"}}))
    assert loading.read_file(Path("saved.yaml"))["env.kwargs"] == expected | {"word": "None"}


def test_a_sweep_tells_a_list_from_a_long_number():
    assert split_sweep("100,200,1,000,000") == ["100", "200", "1,000,000"]


def test_a_suffix_may_be_in_capitals():
    Path("gusts.YAML").write_text("Env: CartPole-v1\nParameters: {gravity: {update: NoUpdate}}")
    assert read_scenario("gusts.YAML")["scenario.name"] == "gusts"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--timesteps", "100.000"), "ambiguous: write 100000 or 100"),
        (("--solved-reward", "1,500"), "ambiguous: write 1500 or 1.5"),
        (("--max-seconds", "5m"), "training.max_seconds cannot be '5m'"),
        (("--config", "~nobody9/x.yaml"), "Cannot read the config ~nobody9/x.yaml"),
        (("--load", "~nobody9/x.dat"), "no model file"),
        (("--config", "tagged.yaml"), "Cannot read the config tagged.yaml"),
        (("--config", "dotted.yaml"), "dotted.yaml: collector.total_frames=100.000 is ambiguous"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_reason(refused, words, cause):
    Path("tagged.yaml").write_text("seed: !!bool x")
    Path("dotted.yaml").write_text("collector:\n  total_frames: 100.000")
    assert cause in refused("--env", "CartPole-v1", *words)
