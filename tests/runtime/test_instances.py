"""A simulator of which only so many copies can be open."""

from pathlib import Path

import pytest
from helpers import LiveRun, plant, same, slow, summary, wait_for

from hogwild.storage import reading

RIG = "--env", plant("Rig")


def never_refused():
    return not Path("refused").exists() and summary()["restarts"] == 0


@pytest.mark.parametrize(("algo", "licences"), [("a3c", 1), ("sac", 1), slow("a3c", 5), slow("a2c", 2)])
def test_checks_training_evaluation_and_a_baseline_take_turns_across_a_resume(cli, algo, licences):
    task = *RIG, "--env-kwargs", f"licences={licences}", "--max-instances", licences, "--baseline", "random"
    assert cli(*task, "--algo", algo, "--timesteps", 600, "--run-dir", "run")[0] == 0
    assert cli("--resume", "run", "--timesteps", summary()["steps"] + 600)[0] == 0
    assert never_refused() and summary()["baseline"]["paired"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["a3c", "ppo", "sac"])
def test_the_rig_is_learnt(cli, algo):
    assert cli(*RIG, "--max-instances", 1, "--algo", algo, "--timesteps", 20_000, "--run-dir", "run")[0] == 0
    assert never_refused() and summary()["final"]["mean_reward"] > 17


@pytest.mark.slow
def test_a_seeded_run_still_repeats(cli):
    flags = *RIG, "--max-instances", 1, "--algo", "a2c", "--timesteps", 3000, "eval.interval_frames=500"
    assert [cli(*flags, "--run-dir", name)[0] for name in "ab"] == [0, 0]
    assert same(*(reading.load(Path(name, "latest.dat")).policies["default"].weights for name in "ab"))


@pytest.mark.slow
def test_a_process_that_is_killed_gives_up_its_turn():
    with LiveRun(*RIG, "--max-instances", 1) as run:
        for title in ("Train Agent: 0", "Test Agent"):
            run.wait_for_progress()
            (killed := run.child(title)).kill()
            wait_for(lambda title=title, killed=killed: run.child(title) not in (None, killed))
        run.wait_for_progress()
        run.process.terminate()
        run.finish()
    assert not Path("refused").exists() and summary()["restarts"] == 2


def test_a_second_copy_that_fails_names_the_flag(refused):
    assert "--max-instances" in refused(*RIG)
    assert "would open 2 copies" in refused(*RIG, "--max-instances", 1, "--workers", 2)


@pytest.mark.slow
def test_so_does_one_in_another_process(cli):
    code, _, error = cli(*RIG, "--workers", 1, "--num-envs", 1, "--timesteps", 50_000)
    assert code and "--max-instances" in error
