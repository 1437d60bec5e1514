"""Each finding, from a real run that is built to cause it."""

import shlex
from pathlib import Path

import pytest
from helpers import FIXTURES, problem, summary
from PIL import Image

from hogwild import Trainer
from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.config.schema import Config
from hogwild.reporting.curves import find_runs, group_seeds
from hogwild.reporting.diagnosis import diagnose

RUN = ("--run-dir", "run", "--workers", 1, "output.record_seconds=0.05")


def names():
    return {finding["name"] for finding in summary()["findings"]}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "--env MountainCar-v0 --timesteps 5000 collector.max_frames_per_traj=60",  # too few to reach the goal
            {"same_reward", "no_better_than_random"},
        ),
        ("--env CartPole-v1 --algo a2c --lr 3 --timesteps 40000", {"entropy_collapsed"}),
        (f"--env {problem('Noise')} --timesteps 3000", {"critic_explains_nothing"}),
        (f"--env {problem('Ripening')} --algo a2c --timesteps 20k eval.interval_frames=2k", {"still_rising"}),
    ],
)
def test_a_finding_is_raised_with_a_remedy_that_parses(cli, words, expected):
    code, output, error = cli(*words.split(), *RUN)
    assert (code, expected - names()) == (0, set())
    for finding in summary()["findings"]:
        assert finding["message"] in output + error
        remedy = shlex.split(finding["message"].rpartition(": hogwild ")[2])
        parser = arguments.tune_parser() if remedy[0] == "tune" else arguments.training_parser()
        _, flags, assignments = arguments.parse(parser, remedy[remedy[0] == "tune" :])
        loading.build(arguments.with_assignments(flags, assignments))


@pytest.mark.slow
def test_a_score_that_falls_is_named():
    def spoil(event):
        if event.kind == "eval" and event.steps >= 4000:
            Path("sour").touch()

    Trainer(
        problem("Souring"),
        timesteps=20_000,
        run_dir="run",
        workers=1,
        callbacks=[spoil],
        eval={"interval_frames": 1000},
    ).run()
    assert "score_fell" in names()


@pytest.mark.parametrize(("training", "ended", "raised"), [(0, False, True), (50, False, False), (50, True, True)])
def test_a_live_run_whose_training_return_leads_is_not_called_random(training, ended, raised):
    record = {"steps": 600_000, "seconds": 1, "eval/reward_sum": 0, "eval/reward_std": 10, "eval/episodes": 20}
    for kind, mean in (("random", 0), ("train", training)):
        record |= {f"{kind}/reward_mean": mean, f"{kind}/reward_std": 10, f"{kind}/episodes": 20}
    found = [finding["name"] for finding in diagnose([record], Config(), Path("run"), ended)]
    assert found == ["no_better_than_random"] * raised


@pytest.mark.slow
def test_a_healthy_run_has_none_and_its_seeds_are_plotted_as_a_band(cli, refused):
    _, output, _ = cli("--env", problem("Doors"), "--timesteps", 15_000, *RUN, "--multirun", "seed=1,2")
    assert {finding["name"] for finding in summary("run/1_seed-1")["findings"]} <= {"still_rising"}
    assert all(text in output for text in ("hogwild plot run/1_seed-1", "hogwild play run/1_seed-1 --env"))
    with Path("run/2_seed-2/metrics.jsonl").open("a") as live:
        live.write('{"steps": 1')
    Path("run/2_seed-2/summary.json").unlink()
    assert [len(group) for group in group_seeds(find_runs([Path("run"), FIXTURES / "version1"])).values()] == [2, 1]
    assert cli("plot", "run", FIXTURES / "version1")[0] == cli("plot")[0] == 0
    assert Image.open("curves.png").width == Image.open("runs/latest/curves.png").width == 1200
    assert "no run in" in refused("plot", "logs")
