"""Runs on a real two-node Ray cluster. test_cluster.py starts this in a network namespace with only loopback."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from helpers import TESTS, LiveRun, hogwild, problem, records, summary, wait_for

from hogwild import Agent, Trainer
from hogwild.cluster.connection import offline_environment
from hogwild.storage import reading

NODE = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 2**27}


def check(done, code=0):
    assert done.returncode == code, done.stdout + done.stderr
    return done


def nodes_heard():
    return next((record["cluster/nodes"] for record in reversed(records()) if "cluster/nodes" in record), 0)


def a3c_outlives_a_node_and_resumes_on_either_side(cluster, second):
    Path("mine").mkdir()
    shutil.copy(TESTS / "awkward.py", "mine")
    check(hogwild("--env", "mine/awkward.py:Match", "--timesteps", 500, "--workers", 1, "--run-dir", "run"))
    with LiveRun("--resume", "--ray-address", cluster.address, "--timesteps", 10**9) as run:
        wait_for(lambda: run.steps() and nodes_heard() == 2, 90)
        # From here on, a new node can only have the environment by being sent it.
        Path("mine").rename("hidden")
        cluster.remove_node(second, allow_graceful=False)
        wait_for(lambda: "Lost node" in run.output)
        wait_for(lambda: nodes_heard() == 1)
        run.wait_for_progress()
        cluster.add_node(**NODE)
        wait_for(lambda: run.steps() and nodes_heard() == 2, 90)
        run.wait_for_progress()
        run.process.terminate()
        assert run.finish(10) == 143, run.output
    assert "Traceback" not in run.output, run.output
    assert summary()["restarts"] == 1
    assert max(record.get("cluster/staleness", 0) for record in records()) <= 2 * 8 * 3
    assert reading.load(Path("run/latest.dat")).policies["default"].optimizer["step"] > 10
    Path("hidden").rename("mine")
    check(hogwild("--resume", "run", "--timesteps", summary()["steps"] + 500))
    assert summary()["best_reward"] > 9


def a_run_finishes_without_its_lost_node(cluster, second, algo):
    steps = 100_000 if algo == "ppo" else 60_000
    words = ("--env", "CartPole-v1", "--algo", algo, "--ray-address", cluster.address, "--timesteps", steps)
    with LiveRun(*words, *(["--model-300-check"] * (algo == "ppo"))) as run:
        wait_for(lambda: run.steps() > 10_000 and (algo != "a3c" or nodes_heard() == 2), 90)
        cluster.remove_node(second, allow_graceful=False)
        assert run.finish(200) == 0, run.output
    assert summary()["status"] == ("solved" if algo == "ppo" else "finished"), run.output
    assert summary()["steps"] >= steps
    assert Agent.load("run/best.dat").act([0, 0, 0, 0]) in (0, 1)


def the_users_own_code_reaches_every_node(cluster, _, algo):
    def curriculum(event):
        event.call_envs("set_level", 3)
        if event.metrics.get("train/info/level") == 3 and "train/lr" in event.metrics and event.steps > 2000:
            event.stop()

    code = {"wrappers": [problem("Bonus amount=2")], "encoder": problem("Network"), "callbacks": [curriculum]}
    result = Trainer(problem("Doors"), algo=algo, ray_address=cluster.address, max_seconds=120, **code).run()
    assert (result.seconds < 120, result.best_reward >= 12, result.restarts) == (True, True, 0)
    assert (
        reading.load(result.run_dir / "latest.dat")
        .policies["default"]
        .weights["encoder.network.norm.running_mean"]
        .any()
    )


def whole_runs_are_spread(cluster, _):
    words = ("--env", f"{TESTS}/awkward.py:Match", "--timesteps", 1000, "--ray-address", cluster.address)
    assert "2 CPU and 0 GPU free" in check(hogwild(*words, "--workers", 3), 2).stderr
    table = check(
        hogwild(*words, "--wrapper", problem("Bonus"), "--run-dir", "sweep", "--multirun", "seed=1,2")
    ).stdout.splitlines()[-2:]
    assert [line.split()[:2] for line in table] == [["seed=1", "finished"], ["seed=2", "finished"]]
    assert Path(summary("sweep/2_seed-2")["best_model"]).is_file()
    assert f"{TESTS}/awkward.py:Match" in Path("sweep/2_seed-2/config.yaml").read_text()
    assert len(list(Path("trained_models").glob("*.dat"))) == 1
    check(hogwild("tune", *words, "--workers", 1, "--trials", 2, "--confirm-seeds", 2, "--outdir", "tuned"))
    assert summary("tuned")["trials"]["complete"] == 2
    check(hogwild("benchmark", *words, "--algos", "a2c", "--seeds", "1,2", "--outdir", "out"))
    assert [run["status"] for run in json.loads(Path("out/benchmark.json").read_text())["runs"]] == ["finished"] * 2


def rounds_go_on_without_a_pending_actor(cluster, _):
    import ray

    from hogwild.cluster import launcher

    ray.init(cluster.address)
    # Another job takes a CPU after ours has counted it.
    launcher.ClusterPool.room, launcher.PATIENCE_SECONDS = staticmethod(lambda config: 2), 10
    other = ray.remote(num_cpus=1)(type("Other", (), {"ready": lambda self: True})).remote()
    assert ray.get(other.ready.remote())
    with contextlib.redirect_stderr(io.StringIO()) as warnings:
        result = Trainer("CartPole-v1", algo="ppo", ray_address=cluster.address, timesteps=3000, max_seconds=200).run()
    assert result.steps >= 3000
    assert result.seconds < 200, "it waited for the actor until its time was up"
    assert "have not started. Rounds go on without them" in warnings.getvalue()
    ray.shutdown()


def an_embedded_cluster_reports_a_fault():
    done = check(hogwild("--env", f"{TESTS}/awkward.py:Raises", "--ray-address", "local", "--workers", 1), 1)
    assert "the simulator lost its licence" in done.stderr


def main(story, *arguments):
    assert not subprocess.run(["ip", "route"], capture_output=True, check=True).stdout, "the network is reachable"
    with tempfile.TemporaryDirectory() as home:
        if story == "an_embedded_cluster_reports_a_fault":
            return an_embedded_cluster_reports_a_fault()
        # Short, so that a lost node is noticed in seconds.
        patience = {"RAY_health_check_period_ms": "1000", "RAY_health_check_initial_delay_ms": "1000"}
        os.environ.update(offline_environment(Path(home)) | patience, RAY_TMPDIR=home)
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            cluster.add_node(**NODE)
            return globals()[story](cluster, cluster.add_node(**NODE), *arguments)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
