import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
from gymnasium import spaces
from helpers import HOGWILD, ROOT, wait_for
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image

from hogwild import UsageError
from hogwild.benchmark import Benchmark, ExternalTrainer
from hogwild.benchmark.logs import Run, RunLog
from hogwild.benchmark.plots import pictures
from hogwild.benchmark.report import summarise
from hogwild.envs.spaces import ActionCodec
from hogwild.envs.spaces.action_mix import collapsed, count_actions
from hogwild.evaluation.scores import bootstrap_interval, interquartile_mean
from hogwild.storage.metrics import Point

REPORT = ("results_summary.md", "results_summary.csv", "plots/reward_curves.png")
WRITER = """
import sys
from tensorboard.summary import Writer
writer = Writer(sys.argv[1])
for step in (100, 200):
    writer.add_scalar("score", 3 * step + int(sys.argv[2]), step)
writer.close()
"""


def rows(folder="out"):
    with Path(folder, "results_summary.csv").open(newline="") as file:
        return {row["algorithm"]: row for row in csv.DictReader(file)}


def outside(name, tag="score"):
    return ExternalTrainer(name, [sys.executable, "-c", WRITER, "{run_dir}", "{seed}"], {"eval_reward": tag})


@pytest.mark.parametrize("count", [3, 4, 7, 30])
def test_the_statistics_match_scipy(count):
    scores = np.random.default_rng(count).normal(size=count)
    assert interquartile_mean(scores) == pytest.approx(scipy.stats.trim_mean(scores, 0.25))

    def statistic(sample, axis):
        return scipy.stats.trim_mean(sample, 0.25, axis)

    interval = scipy.stats.bootstrap([scores], statistic, method="percentile", rng=1).confidence_interval
    assert bootstrap_interval(scores) == pytest.approx(tuple(interval), abs=0.08)


def test_a_row_of_known_values():
    def log(*rewards):
        return RunLog(30, 3.0, {"eval_reward": [Point(10 * i, i, reward) for i, reward in enumerate(rewards, 1)]})

    runs = [Run("x", seed, status) for seed, status in enumerate(["finished"] * 3 + ["failed"])]
    row = SimpleNamespace(**summarise(runs, [log(1, 9, 5), log(8, 2, 2), log(0, 1, 2)], 8))
    assert (row.status, row.seeds_finished, row.seeds, row.best_reward, row.final_reward) == ("failed", 3, 4, 19 / 3, 3)
    assert (row.seeds_solved, row.steps_to_solve, row.seconds_to_solve, row.steps_per_second) == (2, 15, 1.5, 10)


def test_actions_are_counted_and_a_collapse_is_flagged():
    codec = ActionCodec(spaces.Dict(gear=spaces.Discrete(3, start=1), push=spaces.Box(0, 21, (1,))))
    taken = [[21, 3]] * 99 + [[-40, 1]]
    gear, push = count_actions(codec, taken, "a")
    assert (gear.name, gear.values, gear.counts) == ("a.gear", [1, 2, 3], [1, 0, 99])
    assert (push.values[-1], push.counts[-1], push.counts[0]) == (pytest.approx(20.5), 99, 1)
    assert collapsed([gear, push])
    assert not collapsed(count_actions(codec, taken + [[10, 3]] * 50, "a"))


@pytest.mark.slow
def test_an_interrupted_benchmark_goes_on_and_reports_beside_stable_baselines(cli, refused):
    words = ["benchmark", "--env", "CartPole-v1", "--algos", "a3c,ppo,sb3_ppo", "--seeds", "4", "--timesteps", "6000"]
    words += [
        "--eval-episodes",
        "2",
        "--num-envs",
        "4",
        "--outdir",
        "out",
        f"--trainers={ROOT}/examples/sb3/trainers.yaml",
    ]
    with subprocess.Popen([*HOGWILD, *words]) as process:
        wait_for(Path("out/runs/ppo/seed_4/latest.dat").exists)
        process.terminate()
    assert process.returncode == 143
    done = Path("out/runs/a3c/seed_4/latest.dat").read_bytes()

    assert cli(*words)[0] == 0
    assert Path("out/runs/a3c/seed_4/latest.dat").read_bytes() == done
    assert "Resuming" in Path("out/runs/ppo/seed_4/output.log").read_text()
    assert "num_envs: 4" in Path("out/runs/ppo/seed_4/config.yaml").read_text()
    table = rows()
    assert [(name, row["status"]) for name, row in table.items()] == [
        (n, "finished") for n in ("a3c", "ppo", "sb3_ppo")
    ]
    assert all(float(row["final_reward"]) > 8 for row in table.values())
    assert table["ppo"]["action_mix"].startswith("0: ")
    assert "| network.recurrent | True | False |" in Path("out/results_summary.md").read_text()
    for name in ("reward_curves", "loss_curves", "action_distribution"):
        assert Image.open(f"out/plots/{name}.png").width > 500
    assert not Path("trained_models").exists()

    report = [Path("out", name).read_bytes() for name in REPORT]
    shutil.rmtree("out/plots")
    assert cli("benchmark", "--outdir", "out", "--skip-train")[0] == 0
    assert "another --outdir" in refused("benchmark", "--outdir", "out", "--timesteps", 7000)
    assert "Did you mean ppo?" in refused("benchmark", "--outdir", "out", "--algos", "pppo")
    (events,) = Path("out/runs/sb3_ppo").rglob("*tfevents*")
    for path, cause in ((events, "damaged after byte"), (Path("out/runs/a3c/seed_4/metrics.jsonl"), "damaged at line")):
        path.write_bytes(path.read_bytes()[:-9])
        assert cause in refused("benchmark", "--outdir", "out", "--skip-train")
    path.unlink()
    assert "metrics.jsonl: No such file" in refused("benchmark", "--outdir", "out", "--skip-train")
    assert [Path("out", name).read_bytes() for name in REPORT] == report


def test_failures_show_as_failed_and_names_stay_text():
    crash = ExternalTrainer("crash", "{python} -c '1 / 0'", {"train_reward": "x"})
    absent = ExternalTrainer("absent", "no-such-program", {"train_reward": "x"})
    trainers = [crash, absent, outside("typo", "scor"), outside("=1+1"), outside("../a|b"), outside("../a/b $x$")]
    benchmark = Benchmark("CartPole-v1", outdir="out", algos=[t.name for t in trainers], seeds=[1], trainers=trainers)
    benchmark.run()
    table, page = rows(), Path("out/results_summary.md").read_text()
    assert benchmark.exit_code == 1
    assert [row["status"] for row in table.values()] == ["failed"] * 3 + ["finished"] * 3
    assert (table["'=1+1"]["final_reward"], table["crash"]["final_reward"]) == ("601", "")
    for expected in ("ZeroDivisionError", "Cannot run no-such-program", "Did you mean score?", "| ../a\\|b |"):
        assert expected in page
    assert len(list(Path("out/runs").iterdir())) == 6
    assert json.loads(Path("out/benchmark.json").read_text())["version"] == 2


@pytest.mark.parametrize("values", [(1e-7, 1e8), (2, 5), (1e12, 1e12 + 1)])
def test_no_plot_shows_raw_markup(values, monkeypatch):
    drawn = []
    monkeypatch.setattr(RendererAgg, "draw_text", lambda _, gc, x, y, text, *rest, **more: drawn.append(text))
    curve = [Point(10 * step, step, value) for step, value in enumerate(values, 1)]
    log = RunLog(20, 2.0, dict.fromkeys(("eval_reward", "policy_loss", "value_loss", "entropy"), curve))
    pictures({"a": [log]}, "Env", None)
    assert "value loss" in drawn
    assert [text for text in drawn if "$" in text] == []


def test_a_version_1_benchmark_replots(cli):
    shutil.copytree(ROOT / "tests/fixtures/benchmark1", "out")
    assert cli("benchmark", "--outdir", "out", "--skip-train")[0] == 0
    assert rows()["a2c"]["status"] == "finished"


def test_bad_requests_are_refused_before_anything_runs(refused):
    assert "nothing to replot" in refused("benchmark", "--skip-train")
    assert "Unknown environment" in refused("benchmark", "--env", "Nope-v0")
    assert "--seeds" in refused("benchmark", "--env", "CartPole-v1", "--seed", 3)
    assert "seed" in refused("benchmark", "--env", "CartPole-v1", "--seeds", "1,x")
    with pytest.raises(UsageError, match="Did you mean entropy"):
        ExternalTrainer("x", "y", {"entropie": "z"})
    assert not list(Path().iterdir())
