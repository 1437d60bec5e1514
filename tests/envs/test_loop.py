"""A simulator that owns its loop."""

import gc
import os
import signal
import threading
import time
import traceback

import gymnasium as gym
import pytest

import hogwild

SPACES = gym.spaces.Discrete(9), gym.spaces.Discrete(9)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


def counting(events):
    def simulate(controller, seed):
        total = seed
        try:
            for step in range(3):
                try:
                    total += controller(total, -step, {"step": step})
                except Exception:
                    events.append("swallowed")
            return total, 10.0
        finally:
            events.append("cleaned up")

    return hogwild.from_loop(simulate, *SPACES)


def test_each_call_back_is_a_step():
    env = counting(events := [])
    assert env.reset(seed=1) == (1, {"step": 0})
    assert [env.step(action) for action in (2, 1, 4)] == [
        (3, -1, False, False, {"step": 1}),
        (4, -2, False, False, {"step": 2}),
        (8, 10.0, True, False, {}),
    ]
    assert events == ["cleaned up"]
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)


def test_an_early_reset_close_and_forgetting_it_each_unwind_it():
    env = counting(events := [])
    env.reset(seed=1), env.step(1), env.reset(), env.close(), env.close()
    assert events == ["cleaned up"] * 2
    env.reset()
    del env
    gc.collect()
    assert events == ["cleaned up"] * 3


def test_later_episodes_follow_from_the_first_seed():
    first, second = counting([]), counting([])
    seen = [[env.reset(seed=seed)[0] for seed in (5, None, None)] for env in (first, second)]
    first.close(), second.close()
    assert seen[0] == seen[1] and len(set(seen[0])) == 3


def test_an_error_comes_with_the_simulators_own_traceback():
    def simulate(controller, seed):
        return 1 / controller(0, 0.0)

    (env := hogwild.from_loop(simulate, *SPACES)).reset()
    with pytest.raises(ZeroDivisionError) as caught:
        env.step(0)
    assert traceback.extract_tb(caught.tb)[-1].line == "return 1 / controller(0, 0.0)"


def test_ctrl_c_unwinds_it():
    def simulate(controller, seed):
        controller(0, 0.0)
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.2)
        while True:
            controller(0, 0.0)

    (env := hogwild.from_loop(simulate, *SPACES)).reset()
    with pytest.raises(KeyboardInterrupt):
        env.step(0)


@pytest.mark.parametrize(("result", "words"), [(None, "must return the last"), ((0, 0.0), "without calling")])
def test_a_simulator_that_breaks_the_contract_is_told_how(result, words):
    with pytest.raises(hogwild.UsageError, match=words):
        hogwild.from_loop(lambda controller, seed: result, *SPACES).reset()
