"""Small tasks for rules, logs, validation and limits, whose right answers are known."""

import contextlib
import fcntl
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Throttle(gym.Env):
    """Pays `pay` times the action, and heats by `gain` times it. An episode has ten steps."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(0, 1, (1,))

    def __init__(self, gain=1.0, pay=1.0, spoilt=False):
        self.gain, self.pay, self.spoilt = gain, pay, spoilt

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1).astype("f"), {}

    def step(self, action):
        self.steps += 1
        heat = np.nan if self.spoilt and self.steps == 3 else self.gain * float(action[0])
        seen, info = self.np_random.uniform(-1, 1, 1).astype("f"), {"heat": heat, "step": self.steps}
        return seen, self.pay * float(action[0]), False, self.steps == 10, info


def throttles(num_envs=1, mode="SameStep"):
    return gym.vector.SyncVectorEnv([Throttle] * num_envs, autoreset_mode=mode)


class Ramp:
    """0, 0.1, ... 0.9, for a return of 4.5."""

    def reset(self):
        self.steps = -1

    def __call__(self, observation):
        self.steps += 1
        return np.array([self.steps / 10])


def constant(observation, level=0.7):
    return [level]


class Lucky:
    """On Throttle it seems better than chance for five episodes, and then plays at `later`."""

    calls = 0

    def __init__(self, later):
        self.later = later

    def __call__(self, observation):
        Lucky.calls += 1
        return [0.58 if Lucky.calls <= 50 else self.later]


class Secret(gym.Env):
    """Pays only at the end, and only if all eight choices named the cue before last. Chance never finds that."""

    observation_space, action_space = spaces.Box(0, 1, (4,)), spaces.Discrete(4)

    def __init__(self, delay=1):
        self.delay = delay

    def _deal(self):
        self.cues.append(int(self.np_random.integers(3)))
        return np.eye(4, dtype="f")[self.cues[-1]], {"action_mask": np.array([1, 1, 1, 0], np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cues, self.right = [0], 0
        return self._deal()

    def step(self, action):
        assert action != 3
        self.right += action == self.cues[-1 - self.delay]
        seen, info = self._deal()
        return seen, float(self.right == 8), len(self.cues) == 10, False, info


def secrets(num_envs=1):
    return gym.vector.SyncVectorEnv([Secret] * num_envs)


class Knows:
    def __init__(self, delay=1, fault=None):
        self.delay, self.fault, self.calls = delay, fault, 0

    def reset(self):
        self.cues = [0]

    def __call__(self, observation):
        self.cues.append(int(observation.argmax()))
        self.calls += 1
        if self.fault and self.calls > 30:
            return 3 if self.fault == "illegal" else 1 / 0
        return self.cues[-1 - self.delay]


class Rig(gym.Env):
    """Has `licences`: one more copy, in any process, fails while those are open. Each opening is logged."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, licences=1):
        for number in range(licences):
            self.licence = Path(f"{number}.licence").open("a")  # noqa: SIM115
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self.licence, fcntl.LOCK_EX | fcntl.LOCK_NB)
                print("opened", file=self.licence, flush=True)
                return
        Path("refused").touch()
        raise OSError("no licence is free")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.wanted = 0, self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.wanted, {}

    def step(self, action):
        assert not self.licence.closed
        reward, self.t = 1 - abs(float(action[0] - self.wanted[0])), self.t + 1
        self.wanted = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.wanted, reward, False, self.t == 20, {}

    def close(self):
        self.licence.close()
