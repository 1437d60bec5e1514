"""More environments for the tests: other spaces, other faults, and several agents."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from awkward import Match
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Picture(Match):
    """The cue is a colour."""

    observation_space = spaces.Box(0, 255, (24, 32, 3), np.uint8)

    def observe(self):
        image = np.zeros((24, 32, 3), np.uint8)
        image[6:18, 8:24, self.cue] = 255
        return image


class Faint(Match):
    """The cue is a millionth, and the rewards are millions."""

    observation_space = spaces.Box(-1, 1, (1, 1), np.float32)

    def observe(self):
        return np.array([[self.cue * 1e-6]], np.float32)

    def score(self, action):
        return 1e6 * super().score(action)


class Everything(Match):
    """Every kind of space at once. Half the reward is for a choice, and half for an unbounded value."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (2, 10, 10), np.uint8),
        rest=spaces.Tuple((spaces.MultiDiscrete([3, 2], start=[5, -1]), spaces.Box(-9, 9, (), np.float64))),
    )
    action_space = spaces.Dict(
        choice=spaces.MultiDiscrete([3, 2], start=[10, -4]),
        mix=spaces.Tuple((spaces.MultiBinary([2, 2]), spaces.Box(-3, 7, (2,), np.int32), spaces.Discrete(4, start=2))),
        push=spaces.Box(np.array([-np.inf, 5], np.float32), np.array([np.inf, np.inf], np.float32)),
    )

    def observe(self):
        image = self.np_random.integers(0, 256, (2, 10, 10), dtype=np.uint8)
        return {"image": image, "rest": (np.array([5 + self.cue, 0]), np.array(self.np_random.uniform(-9, 9)))}

    def score(self, action):
        return 0.5 * (action["choice"][0] == 10 + self.cue) + 0.5 * max(1 - abs(action["push"][0] - 2) / 4, -1)


class OneStep(Match):
    length = 1


class Counter(gym.Env):
    """Shows its step number in one reused array, pays that number, and ends on step 3."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, truncate=False):
        self.truncate, self.count = truncate, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.count[0] = 0
        return self.count, {}

    def step(self, action):
        self.count += 1
        over = self.count[0] == 3
        return self.count, float(self.count[0]), over and not self.truncate, over and self.truncate, {}


class Noisy(Match):
    """Draws from the global generators, and prints."""

    def score(self, action):
        print("chatter")
        return np.random.random() + self.np_random.random()


class Spoilt(Match):
    """Now and then an observation or a reward is `value`."""

    def __init__(self, value="inf", every=97):
        self.value, self.every = float(value), every

    def observe(self):
        return np.full(3, self.value) if self.lifetime_steps % self.every == 0 else super().observe()

    def score(self, action):
        return self.value if self.lifetime_steps % self.every == 5 else super().score(action)


class Triggered(Match):
    """Misbehaves once, in the process whose pid is written to the trigger file."""

    def __init__(self, trigger, fault):
        self.trigger, self.fault = Path(trigger), fault

    def score(self, action):
        if self.t == 0 and self.trigger.exists() and self.trigger.read_text() == str(os.getpid()):
            self.trigger.write_text("fired")
            if self.fault == "hang":
                ctypes.PyDLL(None).sleep(3600)  # holds the GIL
            elif self.fault == "raise":
                raise RuntimeError("a passing fault")
            os._exit(0)
        return super().score(action)


class Simulator(Match):
    """Starts a helper process, and never stops it."""

    def score(self, action):
        if self.lifetime_steps == 5:
            self.helper = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        return super().score(action)


class Slow(Match):
    def score(self, action):
        time.sleep(0.002)
        return 1.0


class TextObservation(Match):
    observation_space = spaces.Dict(note=spaces.Text(5))


class SequenceAction(Match):
    action_space = spaces.Sequence(spaces.Discrete(2))


class OldStep(Match):
    def step(self, action):
        return self.observe(), 0.0, False, {}


class OldReset(Match):
    def reset(self):
        return np.zeros(3, np.float32)


class WrongShape(Match):
    def observe(self):
        return np.zeros(5, np.float32)


class Relay(ParallelEnv):
    """Two games of Match with different spaces. The sprinter leaves after 3 steps; the stayer plays 8."""

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("sprinter", "stayer")

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "sprinter" else 3)

    action_space = observation_space

    def deal(self):
        self.cues = {agent: int(self.random.integers(self.action_space(agent).n)) for agent in self.agents}
        return dict(self.cues)

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.random = np.random.default_rng(seed)
        self.agents, self.t = list(self.possible_agents), 0
        return self.deal(), {}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.t += 1
        rewards = {agent: float(action == self.cues[agent]) for agent, action in actions.items()}
        over = {agent: self.t == (3 if agent == "sprinter" else 8) for agent in actions}
        observations = self.deal()
        self.agents = [agent for agent in self.agents if not over[agent]]
        return observations, rewards, over, dict.fromkeys(actions, False), {}


class Sluggish(Match):
    """Takes `pause` seconds a step."""

    def __init__(self, pause=0.03, length=10):
        self.pause, self.length = pause, length

    def score(self, action):
        time.sleep(self.pause)
        return 1e-4


class Unseeded(Match):
    """Tosses a coin of its own, in C for all that can be seen, on the last step."""

    length = 2

    def __init__(self):
        self.tosses = iter(np.random.default_rng(5).integers(2, size=10**5).tolist())

    def score(self, action):
        return float(next(self.tosses)) if self.t else 0.0


class RareDice(Match):
    """Draws from a generator of its own, but only after ten right answers in a row."""

    def __init__(self):
        self.dice, self.streak = np.random.default_rng(1), 0

    def score(self, action):
        self.streak = (self.streak if self.t else 0) + (action == self.cue)
        return self.dice.normal() if self.streak == 10 else 0.0


class GlobalDice(Match):
    """Seeds and uses NumPy's global generator, which is sound."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            np.random.seed(seed)
        return super().reset(seed=seed)

    def score(self, action):
        return np.random.random()


class Huge(Match):
    observation_space = spaces.MultiDiscrete([10**7] * 10)


class NoGradients(Match):
    """Holds a frozen network in doubles, and sets torch up for it."""

    def __init__(self):
        import torch

        torch.set_default_dtype(torch.float64)
        torch.set_grad_enabled(False)
        self.network, self.ones = torch.nn.Linear(1, 1), torch.ones

    def score(self, action):
        self.network(self.ones(1)).numpy()
        return super().score(action)


class Puck(gym.Env):
    """Is pushed towards the origin of a plane. Each argument but `length` is a unit."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, distance=1.0, force=1.0, reward=1.0, length=50):
        self.distance, self.force, self.reward, self.length = distance, force, reward, length
        self.action_space = spaces.Box(-force, force, (2,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.t = self.np_random.normal(size=2), 0
        return self.place * self.distance, {}

    def step(self, action):
        self.place, self.t = self.place + 0.1 * action / self.force, self.t + 1
        return self.place * self.distance, -self.reward * np.abs(self.place).sum(), False, self.t == self.length, {}


class HalfBounded(Puck):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Box(np.array([-1, -np.inf]), np.array([1, np.inf]), dtype=np.float64)


class FaintPicture(Match):
    """The cue is a patch two levels above a grey background."""

    observation_space = spaces.Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        image = np.full((16, 16), 128, np.uint8)
        image[2:5, 4 * self.cue : 4 * self.cue + 3] += 2
        return image


class Batched(Match):
    """Steps four copies at once, but does not say so."""

    observation_space = spaces.Box(0, 1, (4, 3))

    def observe(self):
        return np.zeros((4, 3), np.float32)

    def step(self, action):
        return self.observe(), np.zeros(4), np.zeros(4, bool), np.zeros(4, bool), {}


class Planes(Match):
    """The cue is which of six planes has a dot, anywhere."""

    observation_space = spaces.Box(0, 1, (8, 8, 6), bool)

    def observe(self):
        planes = np.zeros((8, 8, 6), bool)
        planes[(*self.np_random.integers(8, size=2), self.cue)] = True
        return planes


class Camera(Match):
    observation_space = spaces.Box(0, 255, (60, 80, 3), np.uint8)

    def observe(self):
        return np.full((60, 80, 3), 100 * self.cue, np.uint8)


class FewPlanes(Planes):
    """These have no more channels than a camera may."""

    observation_space = spaces.Box(0, 1, (8, 8, 4), bool)

    def observe(self):
        return super().observe()[..., :4]


class Orders(gym.Env):
    """Order what is demanded, which is tens, where thousands could be ordered. The second product is never wanted."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, most=3000):
        self.action_space = spaces.Box(0, float(most), (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.deal(), {}

    def deal(self):
        self.demand = self.np_random.uniform(10, 30, 1).astype(np.float32)
        return self.demand

    def step(self, action):
        self.t += 1
        cost = float(abs(action - order_the_demand(self.demand)).sum())
        return self.deal(), -cost, False, self.t == 20, {}


def order_the_demand(observation):
    return np.array([observation[0], 0], np.float32)
