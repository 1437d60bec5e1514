"""Non-stationary environments: scenarios described in YAML, run by the ns-gym package."""

import inspect
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from hogwild.config.schema import Layer
from hogwild.config.yaml_text import is_yaml_name, lower_keys, read_mapping
from hogwild.envs.catalog import GRID_WRAPPERS
from hogwild.errors import UsageError, refusing, require, suggestion
from hogwild.extensions.scenarios import Settings
from hogwild.paths import user_path

SCENARIOS = Path(__file__).parent
STATIONARY = "none"
# The parts of ns-gym's observation that each level fills in.
REVEALED = {
    "notify-none": ("state",),
    "notify-change": ("state", "env_change"),
    "notify-full": ("state", "env_change", "delta_change"),
}


def packaged_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SCENARIOS.glob("*.yaml"))}


def read_scenario(name: str) -> Layer:
    """The settings for a packaged scenario (by its name or its environment's) or a YAML file."""
    known = packaged_scenarios()
    by_env = {read_mapping(path, "scenario")["env"].lower(): path for path in known.values()}
    path = user_path(name) if is_yaml_name(name) else (known | by_env).get(name.lower())
    if path is None:
        hint = suggestion(name, known)
        raise UsageError(f"Unknown scenario {name!r}.{hint} Use {', '.join(known)}, or a .yaml file of your own.")
    data = lower_keys(read_mapping(path, "scenario"))
    if unknown := [key for key in data if key not in ("env", "parameters", "options")]:
        raise UsageError(f"The scenario {path} has the unknown key {unknown[0]!r}. Use env, parameters and options.")
    if not (isinstance(data.get("env"), str) and isinstance(data.get("parameters"), dict) and data["parameters"]):
        raise UsageError(f"The scenario {path} needs `env`, a Gymnasium id, and `parameters`, the ones that change.")
    options = data.get("options") or {}
    return {
        "env.id": data["env"],
        "scenario.name": path.stem,
        "scenario.parameters": data["parameters"],
        "scenario.options": options,
    }


def expand_scenario(layer: Layer) -> Layer:
    """Replace a scenario's name with its content, so that the run's files are complete without the YAML."""
    if not layer.get("scenario.name") or layer.get("scenario.parameters"):
        return layer
    if str(layer["scenario.name"]).lower() == STATIONARY:
        return {key: value for key, value in layer.items() if key != "scenario.name"}
    found = read_scenario(str(layer["scenario.name"]))
    if layer.get("env.id", found["env.id"]) != found["env.id"]:
        raise UsageError(f"The scenario {found['scenario.name']} is for {found['env.id']}, not {layer['env.id']}.")
    return layer | found


def _build(module: Any, base: type, description: Any, seed: int = 0, **given: Any) -> Any:
    """Only ns-gym's own schedulers and update functions can be named, so a scenario cannot run other code."""
    known = {name: item for name, item in vars(module).items() if isinstance(item, type) and issubclass(item, base)}
    arguments = dict(description) if isinstance(description, dict) else {"type": description}
    name = str(arguments.pop("type", None))
    if name not in known:
        raise UsageError(f"ns-gym has no {base.__name__} called {name!r}.{suggestion(name, known)}")
    if "seed" in inspect.signature(known[name]).parameters:
        arguments["seed"] = seed
    return known[name](**given, **arguments)


def _scheduler(change: dict[str, Any], seed: int = 0) -> Any:
    from ns_gym import base, schedulers

    return _build(schedulers, base.Scheduler, change.get("schedule", "ContinuousScheduler"), seed)


def make_nonstationary(env: gym.Env, scenario: Settings) -> Any:
    """`env` inside ns-gym's wrapper, with its dictionary observations."""
    require("ns_gym", "nsgym", "A scenario")
    with warnings.catch_warnings(action="ignore"):
        from ns_gym import base, update_functions, wrappers

    kind = type(env.unwrapped).__name__
    if kind not in base.TUNABLE_PARAMS:
        raise UsageError(f"ns-gym cannot vary {kind}. It supports {', '.join(base.TUNABLE_PARAMS)}.")
    usual = "MujocoWrapper" if hasattr(env.unwrapped, "model") else "NSClassicControlWrapper"
    with refusing(f"ns-gym refuses the scenario {scenario.name}"):
        functions = {}
        for name, change in scenario.parameters.items():
            if name not in base.TUNABLE_PARAMS[kind]:
                raise UsageError(f"{kind} has no parameter {name!r}. It has {', '.join(base.TUNABLE_PARAMS[kind])}.")
            if not isinstance(change, dict) or "update" not in change or change.keys() - {"update", "schedule"}:
                raise UsageError(f"The scenario's {name} takes `update` and, optionally, `schedule`.")
            functions[name] = _build(update_functions, base.UpdateFn, change["update"], scheduler=_scheduler(change))
        revealed = REVEALED[scenario.notify]
        return getattr(wrappers, GRID_WRAPPERS.get(kind, usual))(
            env,
            functions,
            change_notification="env_change" in revealed,
            delta_change_notification="delta_change" in revealed,
            **scenario.options,
        )


def visible(observation: Any, level: str) -> Any:
    """What a policy that was trained at `level` takes from ns-gym's observation, or from its space."""
    return observation["state"] if level == "notify-none" else {key: observation[key] for key in REVEALED[level]}


class ScenarioEnv(gym.Wrapper):
    """A scenario as a policy sees it. `changes` counts the episode's steps at which a parameter really moved."""

    def __init__(self, env: gym.Env, scenario: Settings, trained_at: str) -> None:
        self.changing = make_nonstationary(env, scenario)
        super().__init__(self.changing)
        self.parameters = scenario.parameters
        self.trained_at = trained_at
        self.changes = 0
        space = visible(self.changing.observation_space, trained_at)
        self.observation_space = spaces.Dict(space) if isinstance(space, dict) else space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.changing.reset(seed=seed, options=options)
        # ns-gym rewinds random schedules to one state at each reset, whatever the seed. Some draw as they are made.
        for name, function in self.changing.tunable_params.items():
            if hasattr(function.scheduler, "rng"):
                function.scheduler = _scheduler(self.parameters[name], int(self.np_random.integers(2**63)))
        # It also keeps the last episode's transition table until the next change.
        if hasattr(type(self.changing), "_update_transition_prob_table"):
            self.changing._update_transition_prob_table()
        self.changes = 0
        return visible(observation, self.trained_at), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.changing.step(action)
        self.changes += any(info["Ground Truth Delta Change"].values())
        return visible(observation, self.trained_at), reward, terminated, truncated, info
