import numpy as np
import pytest
import torch
from helpers import Bench, saved

from hogwild import Agent, train
from hogwild.errors import UsageError
from hogwild.extensions.q_gradient import extension
from hogwild.extensions.q_gradient.history import History, Rows
from hogwild.nets import action_critics
from hogwild.nets.action_critics import ActionCritics

ON = {"agent.q_gradient": 10, "network.q_sizes": [32, 32]}


def numbered(first, count, starts=(), terminated=()):
    """One slot's steps, each with its own number as its input and its reward."""
    numbers = np.arange(first, first + count)[:, None]
    flags = np.isin(numbers, starts), np.isin(numbers, terminated), numbers >= 0
    return Rows(numbers, numbers, numbers, numbers.astype(float), *flags)


def drawn(history):
    rows, sums, discounts, following = history.sample(500, 3, 0.5)
    return dict(zip(rows.inputs.tolist(), zip(sums, discounts, following.inputs, strict=True), strict=True))


def test_sums_of_rewards_stop_where_an_episode_ends():
    rows = numbered(0, 12, starts=[5, 8], terminated=[4])
    history = History(rows, 1e4)
    history.add(rows)
    assert drawn(history) == {
        0: (1, 0.125, 3),
        1: (2.75, 0.125, 4),
        2: (4.5, 0, 4),
        3: (5, 0, 4),
        4: (4, 0, 4),
        5: (9.75, 0.125, 7),  # step 7 meets a time limit, so its reward counts and a value still follows
        6: (9.5, 0.25, 7),
        7: (7, 0.5, 7),
        8: (15, 0.125, 11),
    }


def test_a_full_history_never_joins_its_newest_step_to_its_oldest():
    history = History(numbered(0, 4), 0)
    for first in range(0, 20, 4):
        history.add(numbered(first, 4))
    assert drawn(history) == {step: (1.75 * step + 1, 0.125, step + 3) for step in range(12, 17)}


def test_frozen_critics_pass_a_gradient_only_to_the_actions():
    critics = ActionCritics(3, 2, [8, 8])
    actions = torch.randn(5, 2, requires_grad=True)
    read = critics.see(torch.randn(5, 3))
    values = critics(read, actions, frozen=True)
    values.sum().backward()
    assert torch.equal(values, critics(read, actions))
    assert actions.grad.all()
    assert all(parameter.grad is None for parameter in critics.parameters())


def test_old_steps_are_kept_in_the_environments_units():
    bench = Bench("Pendulum-v1", ON | {"agent.hold_noise": 0})
    bench.warm_up()
    for _ in range(3):
        bench.learn(bench.collect())
    (learner,) = bench.extension("QGradient").learners.values()
    rows = Rows(*(array[: learner.history.written] for array in learner.history.rows))
    cosine, sine, speed = np.moveaxis(rows.inputs[..., 1:] + learner.origin, 2, 0)
    costs = np.arctan2(sine, cosine) ** 2 + 0.1 * speed**2 + 0.001 * (2 * rows.actions[..., 0]) ** 2
    np.testing.assert_allclose(rows.rewards, -costs, atol=1e-3)


@pytest.mark.parametrize(("waiting", "finds_it"), [(20, True), (10**6, False)])
def test_the_slope_of_the_critics_alone_finds_the_best_action(monkeypatch, tmp_path, waiting, finds_it):
    (tmp_path / "aim.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "class Aim(gym.Env):\n"
        "    observation_space = action_space = gym.spaces.Box(-1, 1, (2,))\n"
        "    def reset(self, seed=None, options=None):\n"
        "        super().reset(seed=seed)\n"
        "        self.goal = self.np_random.uniform(-0.8, 0.8, 2).astype(np.float32)\n"
        "        return self.goal, {}\n"
        "    def step(self, action):\n"
        "        return self.goal, -float(np.square(action - self.goal).sum()), True, False, {}\n"
    )
    monkeypatch.setattr(extension, "WAITING_UPDATES", waiting)
    quiet = {"network.log_std_init": -1.5, "network.action_gain": 0, "collector.num_steps": 4}
    bench = Bench(f"{tmp_path}/aim.py:Aim", ON | quiet)
    bench.warm_up()
    monkeypatch.setattr(bench.algorithms["default"], "loss", lambda batch: (torch.zeros((), requires_grad=True), {}))
    for _ in range(300):
        train.step(bench.worker)
    bench.collect()
    steps = bench.experience.steps["default"]
    assert (np.abs(steps.outputs[..., :2] - steps.observations).mean() < 0.2) == finds_it


def test_the_noise_falls_to_its_limit(monkeypatch):
    monkeypatch.setattr(extension, "WAITING_UPDATES", 2)
    bench = Bench("Pendulum-v1", ON)
    bench.warm_up()
    for _ in range(6):
        train.step(bench.worker)
    assert bench.learn(bench.collect())["exploration"] == pytest.approx(0.2, rel=0.1)


def test_critics_in_16_bits_agree_with_those_in_32(monkeypatch):
    critics = ActionCritics(30, 8, [64, 64])
    features, actions = torch.randn(50, 30), torch.randn(50, 8)
    values = []
    for is_fast in (False, True):
        monkeypatch.setattr(action_critics, "HAS_FAST_BFLOAT16", is_fast)
        values.append(critics(critics.see(features), actions))
    torch.testing.assert_close(*values, atol=0.02, rtol=0)


def test_another_algorithm_ignores_it():
    assert not Bench("Pendulum-v1", {"agent.q_gradient": 10, "algo": "ppo"}).worker.extensions


def test_a_model_with_critics_of_actions_plays():
    agent = Agent.load(saved("Pendulum-v1", {"agent.q_gradient": 10}))
    assert agent.act(np.array([1, 0, 0], np.float32)).shape == (1,)


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("CartPole-v1", ON, "all continuous"),
        ("Pendulum-v1", ON | {"network.head": "squashed"}, "squashed"),
        ("Pendulum-v1", ON | {"network.q_sizes": []}, "has none"),
        ("Pendulum-v1", {"network.q_sizes": [8]}, "agent.q_gradient above 0"),
    ],
)
def test_what_it_cannot_serve_is_refused(env, settings, cause):
    with pytest.raises(UsageError, match=cause):
        Bench(env, settings)
