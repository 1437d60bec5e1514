"""Copies whose episodes would all end together are put out of step."""

import numpy as np
from helpers import Bench, custom, pitfall

SETTINGS = {"training.adapt": False, "collector.num_envs": 4, "collector.num_steps": 120}


def lengths_in(experience):
    return [length for ending in experience.endings for length in ending["episode_length"]]


def test_copies_that_end_together_are_put_out_of_step_once():
    bench = Bench(custom("Puck"), SETTINGS | {"env.kwargs": {"length": 100}, "collector.stagger": True})
    bench.collect()
    rollout, experience = bench.collect()["default"], bench.experience
    assert [np.flatnonzero(rollout.truncated[:, slot]).tolist() for slot in range(4)] == [[79], [4, 104], [29], [54]]
    assert lengths_in(experience) == [100, 100]


def test_long_episodes_are_put_out_of_step_from_the_start():
    bench = Bench(pitfall("Year"), {"collector.num_envs": 4})
    assert bench.envs.most_frames.tolist() == [np.inf, 8760, 17520, 26280]
