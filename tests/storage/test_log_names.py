"""A log is matched to the names of the environment's signals, however a spreadsheet has saved it."""

from pathlib import Path

import pytest
from gymnasium import spaces

from hogwild import UsageError
from hogwild.config import loading
from hogwild.envs.spaces import PolicySpec
from hogwild.extensions.imitation.logs import read_demos

SPEC = PolicySpec(["agent_0"], spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,)))


def read(text, observations=("level", "target"), actions=("valve",)):
    Path("log.csv").write_text(text)
    names = {"facts.observation_names": list(observations), "facts.action_names": list(actions)}
    demos = read_demos(loading.build({"demos.path": "log.csv"} | names), SPEC)
    return [[*seen, *taken] for seen, taken in zip(demos.observations.tolist(), demos.actions.tolist(), strict=True)]


@pytest.mark.parametrize(
    "text",
    [
        "target,level,valve\n-2,1,0.5",
        '"time","valve","level","target"\n0,0.5,1,-2',
        "Valve (%);Target [m];LEVEL;outside\n0,5;-2;1;7",
        "```csv\ntarget,level,valve\n-2,1,0.5\n```",
        "target,level,valve\n(2),1,0.5",
        "target,level,valve\n2-,\uff11,0.5",
        "time,target,level,valve\n0,-2,1,0.5\nTotal,-2,1,0.5",
        "target,level,valve,done\n-2,1,0.5,",
    ],
)
def test_columns_are_read_by_name(text):
    assert read(text) == [[1, -2, 0.5]]


@pytest.mark.parametrize("names", [("T", "wind"), ()])
def test_a_capital_t_is_a_temperature_and_no_clock(names):
    assert read("t,T,wind,valve\n0,1,2,0.5", names) == [[1, 2, 0.5]]


def test_two_columns_with_a_signals_name_are_ambiguous():
    with pytest.raises(UsageError, match="level"):
        read("level,level,valve\n1,2,0.5")
