"""The environment: the FMU's inputs are the actions, its outputs are the observations, and a formula is the reward."""

import math
import operator
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from hogwild.config.values import read_typed, split_values
from hogwild.envs.batch import FAILURE
from hogwild.envs.fmu.archive import Archive, bounds, declared, is_real, items, open_archive
from hogwild.envs.fmu.formula import read_formula
from hogwild.envs.fmu.instance import DISCARD, FATAL, WARNING, Instance, Port, typed
from hogwild.envs.spaces.parts import WIDEST_BOUND
from hogwild.errors import UsageError

# A whole number with more values than this is learnt as a real one, and rounded.
MOST_CHOICES = 64


def _listed(given: Any) -> list[str]:
    items = given if isinstance(given, list | tuple) else split_values(str(given).replace(";", ","))
    return [text for item in items if (text := str(item).strip())]


def _seconds(name: str, given: Any, default: Any) -> float:
    if not isinstance(value := default if given is None else given, int | float) or not 0 < value < math.inf:
        meaning = {"step": "between two decisions", "duration": "of an episode"}[name]
        raise UsageError(f"Give the simulated seconds {meaning} as a number above 0: --env-kwargs {name}=SECONDS")
    return value


def _action_bounds(archive: Archive, item: str) -> tuple[str, tuple[float, float]]:
    """Of `name` or `name:low..high`."""
    name, _, given = (part.strip() for part in item.partition(":"))
    if name not in archive.having("input"):
        raise archive.refuse(name, "input", archive.having("input"))
    least, most = bounds(variable := archive.variables[name])
    if not (given or items(variable) or variable.type == "Boolean") and declared(variable, "max") is None:
        most = math.inf
    ends = [read_typed(name, end, float) for end in re.split(r"\.\.+", given)] if given else [least, most]
    if not (len(ends) == 2 and all(isinstance(end, int | float) and abs(end) < WIDEST_BOUND for end in ends)):
        raise UsageError(
            f"The input {name} needs a min and a max. Give them as in act={name}:0..100, "
            f"which also chooses among the inputs: {', '.join(archive.having('input'))}."
        )
    if not least <= ends[0] < ends[1] <= most:
        raise UsageError(f"act={item} must rise, and lie within the model's bounds, {least:g}..{most:g}.")
    return name, (ends[0], ends[1])


def _action_space(ranges: dict[str, tuple[float, float]], whole: set[str]) -> gym.Space:
    """A Box if all are real, choices if none is, and else a Dict by name."""
    low, high = np.array(list(ranges.values())).T
    if not whole & ranges.keys():
        return spaces.Box(low, high, dtype=np.float64)
    if len(ranges) > 1:
        parts = [(name, _action_space({name: both}, whole)) for name, both in ranges.items()]
        if not all(isinstance(part, spaces.Discrete) for _, part in parts):
            return spaces.Dict(parts)
        return spaces.MultiDiscrete(high - low + 1, start=low)
    if high[0] - low[0] >= MOST_CHOICES:
        return spaces.Box(low.astype(int), high.astype(int), dtype=np.int64)
    return spaces.Discrete(int(high[0] - low[0] + 1), start=int(low[0]))


class FmuEnv(gym.Env):
    def __init__(
        self,
        path: str,
        /,
        step: float | None = None,
        duration: float | None = None,
        reward: Any = None,
        fails: Any = None,
        act: Any = None,
        observe: Any = None,
        render_mode: str | None = None,
        **parameters: Any,
    ) -> None:
        archive = open_archive(path)
        variables = archive.variables
        experiment = archive.description.defaultExperiment
        for name in parameters.keys() - archive.settable.keys():
            raise archive.refuse(name, "parameter", list(archive.settable))
        self.parameters = {name: typed(archive.settable[name], value) for name, value in parameters.items()}
        fixed = [archive.original(name) for name in parameters]
        free = [name for name in archive.having("input") if name == archive.original(name) and name not in fixed]
        ranges = dict(_action_bounds(archive, item) for item in (_listed(act) if act else free))
        if len({archive.original(name) for name in ranges}) < len(ranges):
            raise UsageError(f"act={act} names one input twice, since one of those names is an alias.")
        self.choices: dict[int, list[int]] = {}
        """By its place in the action, the values of each enumeration that has gaps. Its action counts them from 0."""
        for place, (name, (low, high)) in enumerate(ranges.items()):
            if 0 < len(values := [item for item in items(variables[name]) if low <= item <= high]) <= high - low:
                self.choices[place] = values
                ranges[name] = (0, len(values) - 1)
        self.acted = list(ranges)
        self.observed = _listed(observe) if observe else archive.having("output")
        for name in set(self.observed) - {*variables, "time"}:
            raise archive.refuse(name, "variable", [*variables, "time"])
        if not (self.acted and self.observed):
            raise UsageError(f"{archive.name} needs an input to act on, and an output or a variable in observe=NAME.")
        if reward is None:
            raise UsageError(
                "Say what is good, as in --env-kwargs 'reward=-abs(level - target)'. "
                f"The outputs of {archive.name} are {', '.join(archive.having('output')) or 'none'}."
            )
        self.reward = read_formula(str(reward), "reward", archive)
        self.fails = None if fails is None else read_formula(str(fails), "fails", archive)
        start, stop, size = (getattr(experiment, name, None) for name in ("startTime", "stopTime", "stepSize"))
        inner = float(archive.description.coSimulation.fixedInternalStepSize or 0)
        self.start = float(start or 0)
        self.step_size = _seconds("step", step, float(size or inner))
        if inner and not math.isclose(self.step_size, inner * round(self.step_size / inner), rel_tol=1e-6):
            raise UsageError(f"{archive.name} moves in steps of {inner:g} seconds, so step must be a multiple of that.")
        duration = _seconds("duration", duration, stop and float(stop) - self.start)
        self.last_step = math.ceil(duration / self.step_size - 1e-9)
        last_start = self.start + (self.last_step - 1) * self.step_size
        self.stop = max(last_start + self.step_size, self.start + self.last_step * self.step_size)  # as each is rounded
        self.observation_space = spaces.Box(-np.inf, np.inf, (len(self.observed),), np.float64)
        self.action_space = _action_space(ranges, {name for name in ranges if not is_real(variables[name])})
        self.pick_observed = operator.itemgetter(*self.observed)
        self.acts_by_name = isinstance(self.action_space, spaces.Dict)
        named = dict.fromkeys(name for name in (*self.observed, *self.acted) if name in variables)
        self.metadata = {
            "observation_names": self.observed,
            "action_names": self.acted,
            "units": {name: unit for name in named if (unit := declared(variables[name], "unit"))},
            "step_seconds": self.step_size,
            "one_per_process": archive.once_per_process,
        }
        self.instance = instance = Instance.of(archive)
        self.closed = False
        everything = [variables[name] for name in named | variables]
        changing = [item for item in everything if item.variability not in ("constant", "fixed", "tunable")]
        self.inputs = Port(instance, "Set", [variables[name] for name in self.acted])
        self.everything = Port(instance, "Get", everything)
        self.changing = Port(instance, "Get", sorted(changing, key=instance.type_of))

    def _observation(self) -> np.ndarray:
        return np.array(self.pick_observed(self.values), float, ndmin=1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.instance.begin(self.start, self.stop, self.parameters)
        self.instance.step_size.value = self.step_size
        self.steps = 0
        self.values = {FAILURE: False, "step_failed": False, "time": self.start}
        if self.everything.get(self.values):
            raise RuntimeError(f"{self.instance.archive.name} started, but its variables cannot be read.")
        return self._observation(), self.values.copy()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        instance = self.instance
        values = self.values
        if self.acts_by_name:
            action = [np.asarray(action[name]).item() for name in self.acted]
        else:
            action = np.asarray(action).ravel().tolist()
        for place, options in self.choices.items():
            action[place] = options[action[place]]
        instance.time.value = values["time"]
        self.steps += 1
        status = self.inputs.set(action) or instance.do_step()
        # After a step that fails, the variables keep their last values.
        if status <= WARNING or (status == DISCARD and instance.has_ended()):
            status = self.changing.get(values)
        if status >= FATAL:
            raise RuntimeError(f"{instance.archive.name} has had a fatal error, and this process can no longer use it.")
        values["time"] = self.start + self.steps * self.step_size
        values["step_failed"] = status > WARNING
        failed = values[FAILURE] = status > WARNING or bool(self.fails and self.fails(values))
        terminated = failed or instance.ends.value
        info = values.copy()
        return self._observation(), self.reward(info), terminated, self.steps >= self.last_step and not terminated, info

    def close(self) -> None:
        if not self.closed:  # after which its instance may be another's
            self.closed = True
            self.instance.close()
