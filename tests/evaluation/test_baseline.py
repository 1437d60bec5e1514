"""A comparison with the user's rule is fair, or says why it is not."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from helpers import awkward, evaluate, pitfall, saved

from hogwild import UsageError
from hogwild.envs.rules import Rule
from hogwild.evaluation.play import Episode
from hogwild.evaluation.summary import against_baseline
from hogwild.utils import SPOILT_SCORE


def against(cli, env, rule):
    return evaluate(cli, saved(env), "--env", env, "--num-episodes", 7, "--baseline", rule)["baseline"]


def test_a_rule_with_a_memory_is_reset_for_each_episode(cli):
    assert against(cli, pitfall("Echo"), pitfall("Countdown"))["episode_rewards"] == [0] * 7


@pytest.mark.parametrize("keeper", ["self", "type(self)"])
def test_both_sides_play_the_same_days(cli, keeper):
    source = Path(pitfall("").rstrip(":")).read_text().replace("self.day =", f"{keeper}.day =")
    Path("days.py").write_text(source)
    baseline = against(cli, "days.py:NextDay", "random")
    assert (baseline["difference"], baseline["interval"], baseline["paired"]) == (0, [0, 0], True)


def test_episodes_that_begin_differently_are_not_called_paired(cli):
    Path("deaf.py").write_text(Path(pitfall("").rstrip(":")).read_text().replace("reset(seed=seed)", "reset()"))
    assert against(cli, "deaf.py:Echo", "random")["paired"] is False


def test_an_illegal_action_is_refused_by_name(refused):
    Path("rule.py").write_text("def forgets(observation): pass")
    words = "eval", saved(awkward("Match")), "--env", awkward("Match"), "--baseline", "rule.py:forgets"
    assert "chose None, which is no action of Discrete(3)" in refused(*words)


@pytest.mark.parametrize(
    ("space", "legal", "illegal"),
    [
        (spaces.Discrete(3, start=-1), [np.array([1]), -1.0], [2, 0.5, "1", [0, 0], None]),
        (spaces.Box(0, 1, (1,)), [1, [0.5], 1 + 1e-9], [1.1, np.nan, [0, 0], None]),
        (spaces.Dict(on=spaces.MultiBinary(2)), [{"on": [True, 0]}], [{"on": [2, 0]}, {}, 0]),
    ],
)
def test_a_rules_action_is_held_to_the_space(space, legal, illegal):
    assert all(space.contains(Rule(lambda action: action, space)(action)) for action in legal)
    for action in illegal:
        with pytest.raises(UsageError, match="no action of"):
            Rule(lambda action: action, space)(action)


@pytest.mark.parametrize(
    ("ours", "theirs", "difference"), [([SPOILT_SCORE, 1, 1], [SPOILT_SCORE] * 3, None), ([5] * 3, [2] * 3, 3)]
)
def test_neither_infinity_nor_replays_give_an_interval(ours, theirs, difference):
    episodes = [
        Episode(seed, reward=own, baseline=Episode(seed, reward=other))
        for seed, (own, other) in enumerate(zip(ours, theirs, strict=True))
    ]
    report = against_baseline("rule", episodes, [], {})
    assert (report["difference"], report["interval"], report["paired"]) == (difference, None, True)
