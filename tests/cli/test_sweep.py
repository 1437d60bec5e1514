from pathlib import Path

from hogwild.config.values import split_values
from hogwild.storage import reading


def test_lists_split_only_at_the_outer_commas():
    assert split_values("[64,64],[8],'a,b',it's,x") == ["[64,64]", "[8]", "'a,b'", "it's", "x"]


def test_a_sweep_survives_failed_members_and_resumes(cli):
    words = ("--env", "CartPole-v1", "--timesteps", 500, "--workers", 1, "--run-dir", "sweep", "--multirun", "--resume")
    code, output, error = cli(*words, "seed=1,2", "agent.lr=-1,3e-4")
    table = [line.split() for line in output.splitlines()[-4:]]
    assert code == 1
    assert "it must be greater than 0" in error
    assert [row[:3] for row in table[:2]] == [
        ["seed=1", "agent.lr=-1", "failed"],
        ["seed=1", "agent.lr=3e-4", "finished"],
    ]
    assert reading.load(Path(table[3][-1], "best.dat")).config.seed == 2
    assert cli(*words, "seed=1,2", "agent.lr=-1,3e-4")[1].count("nothing to do") == 2
