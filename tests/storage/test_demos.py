"""Logs, as people save them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import traps
from gymnasium import spaces
from helpers import plant, slow, summary, trap

from hogwild import UsageError
from hogwild.config import loading
from hogwild.envs.spaces import PolicySpec
from hogwild.extensions.imitation.logs import read_demos

SPEC = PolicySpec(["agent_0"], spaces.Box(0, 100, (2,)), spaces.Box(0, 10, (1,)))
CLEAN = "episode,level,target,flow,reward\n1,10.5,20,5,-1\n1,11,20,10,-2\n2,12,30,0,-3\n"


def read(content, settings=None, name="log.csv", task=None):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    spec = PolicySpec(["agent_0"], task.observation_space, task.action_space) if task else SPEC
    return read_demos(loading.build({"demos.path": name} | (settings or {})), spec)


def assert_clean(demos):
    assert demos.observations.tolist() == [[10.5, 20], [11, 20], [12, 30]]
    assert demos.actions.ravel().tolist() == [0, 1, -1]
    assert demos.starts.tolist() == [True, False, True]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n\r\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",") + ";;;;\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("level", "level (°C)").replace("\n", ",\r").encode("cp1252"),
        "# a logger\n" + CLEAN.replace(",", ", "),
        CLEAN.replace(",", "  "),
        "# " + CLEAN.replace(",", " "),
        "Tank 7,,,,\nExported,2026-03-01\n\n" + CLEAN.replace("reward\n", "reward\n,cm,cm,l/s,\n# a pause\n"),
        "action,episode,level,target,reward,remark\n" + '5,1,10.5,20,-1,"a,\n#b"\n10,1,11,20,-2\n0,2,12,30,-3,',
        "Time (s),level,target,flow,Rewards,dones\n0,10.5,20,5,-1,False\n1,11,20,10,\u22122,True\n2,12,30,0,-3,False",
        CLEAN.replace("10.5", '"10,5"').replace("level", '"level, cm"'),
        ",episode,level,target,flow,reward\n0,a,10.5,20,5,-1\n1,a,11,20,10,-2\n2,b,12,30,0,-3",
    ],
)
def test_a_csv_as_it_is_saved_reads_like_a_clean_one(content):
    assert_clean(read(content))


def test_columns_can_be_named():
    content = "time,flow,Target,level,reward,episode\n0:00,5,20,10.5,-1,1\n0:01,10,20,11,-2,1\n0:02,0,30,12,-3,2"
    assert_clean(read(content, {"demos.observations": "level,target", "demos.actions": ["flow"]}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("11,", ","), "Row 3, column 'level' of log.csv is empty"),
        (CLEAN.replace("11,", "NaN,"), "Row 3, column 'level'"),
        (CLEAN.replace("30", "n/a"), "Row 4, column 'target' of log.csv is 'n/a'"),
        (
            CLEAN.replace(",10,", ",12,"),
            "Row 3, column 'flow' of log.csv is 12, and must be a finite number from 0 up to 10",
        ),
        (CLEAN.replace("reward", "pressure"), "demos.observations"),
        (CLEAN.replace("11,", '"1,1",'), "elsewhere '.' is the decimal mark"),
        (CLEAN.replace("11,", '"11,'), "Row 3 of log.csv has a stray quote"),
        (CLEAN.replace("1,10.5", "1,"), "Row 2, column 'level' of log.csv is empty"),
        ("level\n1\n2\n", "has 1 columns of values"),
        ("level target flow\n1,2,3\n", "Row 2 of log.csv has 3 values, and the header has 1"),
        (CLEAN + "2,1,1,1,1,1", "Row 5 of log.csv has 6 values"),
        (CLEAN.partition("\n")[2], "must be a header"),
        ("", "needs a header"),
    ],
)
def test_what_does_not_fit_is_named(content, cause):
    with pytest.raises(UsageError, match=cause):
        read(content)


def test_a_log_past_the_limit_is_refused_unread():
    with Path("log.csv").open("wb") as file:
        file.truncate(2**28)
    with pytest.raises(UsageError, match="too large"):
        read(None)


def test_an_npz_reads_like_a_csv():
    arrays = {"observations": [[10.5, 20], [11, 20], [12, 30]], "actions": [5, 10, 0], "rewards": [-1, -2, -3]}
    np.savez("log.npz", truncations=[False, True, False], **arrays)
    assert_clean(read(None, name="log.npz"))
    np.savez("log.npz", **arrays | {"actions": [[5, 5]] * 3})
    with pytest.raises(UsageError, match="must be 3 rows of 1"):
        read(None, name="log.npz")


@pytest.mark.filterwarnings("ignore")
def test_a_minari_data_set_is_read_by_its_id(monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    episodes = [([[10.5, 20], [11, 20], [0, 0]], [[5], [10]], [-1, -2]), ([[12, 30], [0, 0]], [[0]], [-3])]
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations=np.float32(seen),
            actions=np.float32(taken),
            rewards=paid,
            terminations=[False] * len(paid),
            truncations=[False] * len(paid),
        )
        for seen, taken, paid in episodes
    ]
    minari.create_dataset_from_buffers(
        "tank/pid-v0", buffers, observation_space=SPEC.observation_space, action_space=SPEC.action_space
    )
    assert_clean(read(None, name="tank/pid-v0"))


@pytest.mark.parametrize("algo", ["a3c", slow("sac")])
def test_a_run_starts_from_a_log(cli, algo, monkeypatch):
    monkeypatch.setattr("hogwild.extensions.imitation.extension.UPDATES", 200)
    seen = np.random.default_rng(0).uniform(-1, 1, 300)
    np.savez(
        "log.npz",
        observations=seen,
        actions=0.95 + 0 * seen,
        rewards=0.95 + 0 * seen,
        truncations=np.arange(300) % 10 == 9,
    )
    words = "--env", plant("Throttle"), "--algo", algo, "--demos", "log.npz", "--timesteps", 3000, "--lr", 1e-6
    assert cli(*words, "--run-dir", "run", "--workers", 1)[0] == 0
    assert summary()["final"]["mean_reward"] == pytest.approx(9.5, abs=0.4)


SHOP_REFUSALS = {
    "thousands": "'1,000', and no number shows whether",
    "thousands_dots": "'1.000', and no number shows whether",
    "excel_gaps": "Row 2, column 'demand' of log.csv is '#N/A'",
}


@pytest.mark.parametrize("name", traps.SHOP_LOGS)
def test_a_shops_log_is_read_whole_or_refused_with_its_cause(name):
    if name in SHOP_REFUSALS:
        with pytest.raises(UsageError, match=SHOP_REFUSALS[name]):
            read(traps.SHOP_LOGS[name], task=traps.Shop)
    if name != "excel_gaps":
        mark = {"thousands": "point", "thousands_dots": "comma"}.get(name, "auto")
        demos = read(traps.SHOP_LOGS[name], {"demos.decimal": mark}, task=traps.Shop)
        assert demos.observations.ravel().tolist() == list(range(1000, 1800, 4))


@pytest.mark.parametrize(
    "content", ['a,b\n"1,200",5\n"1,000.5",5', "a;b\n1.200;5\n1.000,5;5", "a;b\n1 200;5\n1'000.5;5"]
)
def test_one_clear_number_settles_the_marks_of_all(content):
    assert read(content, task=traps.Shop).observations.ravel().tolist() == [1200, 1000.5]


@pytest.mark.parametrize("header", ["target,load,lift", "Target (t),LOAD [t],lift", "obs.target,x,action"])
def test_a_header_that_names_the_keys_is_heeded(header):
    demos = read(f"{header}\n0.25,0.75,1", task=traps.Hoist)
    assert (demos.observations.tolist(), demos.actions.tolist()) == ([[0.75, 0.25]], [[1]])


@pytest.mark.parametrize(
    "endings",
    [
        {"terminals": [0, 1, 0, 0], "timeouts": [0, 0, 1, 0]},
        {"done": [0, 1, 1, 0]},
        {"dones": [0, 1, 1, 0], "timeouts": [0, 0, 1, 0]},
        {"episode_starts": [1, 0, 1, 1]},
    ],
)
def test_endings_are_found_under_their_usual_names(endings):
    columns = {"obs": [0] * 4, "actions": [0] * 4} | endings
    np.savez("log.npz", **columns)
    text = "\n".join(",".join(map(str, row)) for row in (columns, *zip(*columns.values(), strict=True)))
    for demos in (read(None, name="log.npz", task=traps.Offer), read(text, task=traps.Offer)):
        assert demos.starts.tolist() == [1, 0, 1, 1]


def test_a_run_says_how_it_read_its_log(cli):
    traps.write_hoist_log("log.csv")
    output = cli("--env", trap("Hoist"), "--demos", "log.csv", "--timesteps", 300, "--workers", 1)[1]
    assert "Read 2,000 rows in 1 episode" in output
    assert "target (observation 2), load (observation 1), lift (action)" in output


def test_too_many_values_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr("hogwild.extensions.imitation.log_csv._Reader", None)
    with pytest.raises(UsageError, match="too large"):
        read(b"a,b,c\n" + b"1,2,3\n" * 6_000_000)


def test_a_long_log_takes_a_few_times_the_memory_of_its_values():
    Path("log.csv").write_text("episode,a,b,c\n" + "".join(f"{row // 7},1.5,2,3\n" for row in range(35_000)))
    tracemalloc.start()
    demos, (_, peak) = read(None), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(demos.starts), demos.starts.sum(), peak < 6 * 8 * 3 * 35_000) == (35_000, 5000, True)


@pytest.mark.slow
def test_dqn_learns_to_wait_from_a_log_with_terminals(cli):
    traps.write_offer_log("log.npz")
    cli("--env", trap("Offer"), "--algo", "dqn", "--demos", "log.npz", "--timesteps", 8000, "--run-dir", "run")
    assert summary()["final"]["mean_reward"] == 1.5
