from pathlib import Path

from helpers import hogwild, loopback_only, summary


def test_wandb_gets_the_metrics_and_settings_offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("STATS", "META", "MACHINE_INFO"):
        monkeypatch.setenv(f"WANDB_X_DISABLE_{name}", "true")
    options = ("wandb.enabled=true", "wandb.mode=offline", "wandb.project=walkers", "wandb.entity=the-lab")
    done = hogwild("--env", "CartPole-v1", "--timesteps", 3000, "--run-dir", "run", *options, prefix=loopback_only())
    assert (done.returncode, "W&B" in done.stderr) == (0, False)
    (log,) = Path("run/wandb").glob("offline-run-*/*.wandb")
    for expected in (
        "walkers",
        "the-lab",
        "gae_lambda",
        "train/reward_mean",
        str(summary()["best_reward"]).removesuffix(".0"),
    ):
        assert expected.encode() in log.read_bytes()
