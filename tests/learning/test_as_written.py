"""What a student reads in the source is what runs."""

import numpy as np
import pytest
from helpers import Bench, awkward, custom

from hogwild.algorithms.a3c import A3C
from hogwild.config import loading
from hogwild.model import Policy
from hogwild.nets.distributions import Distribution
from hogwild.shared.messages import Notice
from hogwild.shared_optim import SharedOptimizer


def run(steps=6):
    """Under default settings. Gives the bench, how far its weights moved at most, and its warnings."""
    bench = Bench(awkward("Match"))
    first = (weights := bench.shared.policies["default"].weights).copy()
    for _ in range(steps):
        bench.learn(bench.collect())
    return bench, np.abs(weights - first).max(), " ".join(item.text for item in bench.messages if type(item) is Notice)


def test_unedited_code_learns_without_a_warning():
    _, moved, warnings = run()
    assert (moved > 1e-3, warnings) == (True, "")


def test_an_edit_to_the_policys_forward_is_what_acts(monkeypatch):
    forward = Policy.forward
    monkeypatch.setattr(
        Policy, "forward", lambda *given, **named: (0 * (ends := forward(*given, **named))[0] + 0.25, *ends[1:])
    )
    assert (run()[0].experience.rollouts["default"].outputs == 0.25).all()


def test_the_smallest_edit_to_the_entropy_changes_the_weights(monkeypatch):
    def weights():
        bench = Bench("CartPole-v1", {"algo": "a2c"})
        for _ in range(3):
            bench.learn(bench.collect())
        return bench.shared.policies["default"].weights

    first, again, entropy = weights(), weights(), Distribution.entropy
    monkeypatch.setattr(Distribution, "entropy", lambda self: 1.02 * entropy(self))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, weights())


def test_an_edit_to_the_optimizers_rule_is_what_updates(monkeypatch):
    monkeypatch.setattr(SharedOptimizer, "step", lambda *_, **__: None)
    assert run()[1] == 0


def test_an_edit_to_the_loss_is_what_is_descended(monkeypatch):
    loss = A3C.loss
    monkeypatch.setattr(A3C, "loss", lambda *given: (0 * (both := loss(*given))[0], both[1]))
    assert run()[1] == 0


def test_the_paper_preset_makes_the_update_of_the_paper():
    """With one linear layer for each head, Algorithm S3's gradient can be written out."""
    linear = {"network.hidden_sizes": [], "network.value_sizes": [], "network.recurrent": False}
    bench = Bench(custom("Counter"), loading.read_file(loading.preset_path("a3c_paper")) | linear)
    names = "actor.linear.weight", "actor.linear.bias", "critic.0.weight", "critic.0.bias"

    def weights():
        found = bench.shared.snapshot().policies["default"].weights
        assert found.keys() == set(names)
        return [found[name].double().numpy().ravel() for name in names]

    square_mean = [0.0] * 4
    for seen, rewards in (([0, 1, 2, 0, 1], [1, 2, 3, 1, 2]), ([2, 0, 1, 2, 0], [3, 1, 2, 3, 1])):
        before = slopes, offsets, value_slope, value_offset = weights()
        bench.learn(rollouts := bench.collect())
        actions = rollouts["default"].actions.ravel().astype(int)
        gradients, later = [0.0] * 4, value_slope * rewards[-1] + value_offset  # the last state's value
        for state, action, reward in reversed(list(zip(seen, actions, rewards, strict=True))):
            later = reward + 0.99 * later * (reward != 3)
            advantage = later - (value_slope * state + value_offset)
            chances = (odds := np.exp(slopes * state + offsets)) / odds.sum()
            entropy_slope = -chances * (np.log(chances) - chances @ np.log(chances))
            actor = -advantage * (np.eye(2)[action] - chances) - 0.01 * entropy_slope
            terms = actor * state, actor, -2 * advantage * state, -2 * advantage
            gradients = [total + term / 5 for total, term in zip(gradients, terms, strict=True)]
        square_mean = [0.99 * old + 0.01 * new**2 for old, new in zip(square_mean, gradients, strict=True)]
        for old, new, gradient, square in zip(before, weights(), gradients, square_mean, strict=True):
            assert new - old == pytest.approx(-7e-4 * gradient / (np.sqrt(square) + 1e-5), rel=1e-3, abs=1e-7)
