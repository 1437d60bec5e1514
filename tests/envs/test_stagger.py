"""Episodes that are cut short early in a run."""

import numpy as np
import pytest
from helpers import Bench, custom, pitfall

SETTINGS = {"training.adapt": False, "collector.num_envs": 4, "collector.num_steps": 120}


def played(frames, settings=None):
    bench = Bench(
        custom("Puck"), SETTINGS | {"env.kwargs": {"length": 100}, "collector.episode_growth": 0.01} | (settings or {})
    )
    bench.shared.cells.frames[0] = frames
    bench.collect()  # the first episodes began before the worker had looked at the run's frames
    return bench.collect()["default"], bench.experience


def lengths_in(experience):
    return [length for ending in experience.endings for length in ending["episode_length"]]


@pytest.mark.parametrize(("frames", "lengths"), [(0, [22, 29]), (1500, [34, 46])])
def test_limits_grow_with_the_run_and_only_whole_episodes_are_reported(frames, lengths):
    rollout, experience = played(frames)
    assert [set(np.diff(np.flatnonzero(rollout.truncated[:, slot]))) for slot in (1, 3)] == [{n} for n in lengths]
    assert not rollout.terminated[:, 1:].any()
    assert rollout.bootstraps[rollout.truncated].all()
    assert lengths_in(experience) == [100, 100]
    assert len(experience.returns["default"]) == 2


@pytest.mark.parametrize(("settings", "length"), [({}, 100), ({"collector.max_frames_per_traj": 90}, 90)])
def test_in_the_end_every_episode_is_whole(settings, length):
    rollout, experience = played(10**5, settings)
    assert rollout.truncated.any(0).all()
    assert lengths_in(experience) == [length] * rollout.truncated.sum()


def test_copies_that_end_together_are_put_out_of_step_once():
    rollout, experience = played(0, {"collector.episode_growth": None, "collector.stagger": True})
    assert [np.flatnonzero(rollout.truncated[:, slot]).tolist() for slot in range(4)] == [[79], [4, 104], [29], [54]]
    assert lengths_in(experience) == [100, 100]


def test_long_episodes_are_put_out_of_step_from_the_start():
    bench = Bench(pitfall("Year"), {"collector.num_envs": 4})
    assert bench.envs.most_frames.tolist() == [np.inf, 8760, 17520, 26280]
