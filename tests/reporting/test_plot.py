"""What `plot` shows, and what a run records for it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from hogwild import UsageError, plot
from hogwild.reporting import curves


def write_run(folder, env, **metrics):
    Path(folder).mkdir(parents=True)
    Path(folder, "config.yaml").write_text(f"env: {env}")
    records = [
        {"steps": 10 * step, "seconds": step} | {key: step * value for key, value in metrics.items()} for step in (1, 2)
    ]
    Path(folder, "metrics.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def panels(monkeypatch):
    drawn, draw = [], curves.draw
    monkeypatch.setattr(
        curves, "draw", lambda panels, *rest, **more: drawn.extend(panels) or draw(panels, *rest, **more)
    )
    return drawn


def values(panel):
    return {label.partition(":")[0]: [point.value for point in own[0]] for label, own in panel.curves.items()}


def test_each_task_has_its_own_panel_of_the_chosen_metric(panels):
    write_run("all/a", "First", **{"train/mine": 1})
    write_run("all/b", "Second", **{"train/mine": 100})
    plot("all", metric="Mine")
    assert [(panel.options["title"], *values(panel).values()) for panel in panels] == [
        ("First\ntrain/mine", [1, 2]),
        ("Second\ntrain/mine", [100, 200]),
    ]
    with pytest.raises(UsageError, match="They have train/mine"):
        plot("all", metric="other")


def test_each_policy_of_a_game_has_its_own_curve(panels):
    write_run("run", "Game", **{"train/reward_mean": 0, "train/cat/reward_mean": 1, "train/mouse/reward_mean": -1})
    plot("run")
    assert values(panels[0]) == {"cat": [1, 2], "mouse": [-1, -2]}


def test_the_numbers_can_be_written_as_csv(cli):
    write_run("=run", "Task", **{"train/reward_mean": -1.5, "train/lr": 1})
    assert cli("plot", "=run", "--metric", "reward_mean", "--out", "numbers.csv")[0] == 0
    rows = list(csv.DictReader(Path("numbers.csv").read_text().splitlines()))
    assert [(row["run"], row["metric"], row["steps"], row["value"]) for row in rows] == [
        ("'=run", "train/reward_mean", "10", "-1.5"),
        ("'=run", "train/reward_mean", "20", "-3"),
    ]


def test_each_start_of_a_run_records_its_libraries(cli):
    for steps in (500, 2000):
        cli("--env", "CartPole-v1", "--workers", 1, "--resume", "run", "--timesteps", steps)
    first, second = map(json.loads, Path("run/versions.jsonl").read_text().splitlines())
    assert (first["steps"], second["steps"] >= 500, second["packages"]["numpy"]) == (0, True, np.__version__)
