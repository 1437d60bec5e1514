"""What eval, play and export share: finding the model, and opening the task to play it in."""

import argparse
import contextlib
import ctypes
import ctypes.util
import dataclasses
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from hogwild.config import loading
from hogwild.config.flags import FLAGS
from hogwild.config.schema import Layer
from hogwild.config.values import parse_env_kwargs
from hogwild.envs.fit import check_fit
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.scenario import STATIONARY, read_scenario
from hogwild.envs.sources import EnvSource, absolute_id, named_code, names_code
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import FACTORY, Code
from hogwild.errors import UsageError
from hogwild.evaluation.episodes import Episode, play_episodes
from hogwild.player_util import PolicySet, pass_encoder
from hogwild.reporting.console import Console
from hogwild.runtime.preflight import opened_env
from hogwild.runtime.resources import check_gpus
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import find_model, model_file, open_model
from hogwild.utils import env_file_name, format_score, seed_globals

MAX_EPISODES = 10**6


def _scenario(arguments: argparse.Namespace) -> Layer:
    name = getattr(arguments, "scenario.name", None)
    return read_scenario(name) if name and name.lower() != STATIONARY else {}


def _require_named_code(arguments: argparse.Namespace, model: Checkpoint, path: Path, command: str) -> None:
    """A model names its environment, wrappers, opponent and encoder, but only the user can have them imported."""
    named = [item for item in named_code(model.config) if command != "export" or item[0] == "encoder"]
    chosen = {"env.id": not names_code(_scenario(arguments).get("env.id", ":"))}
    missing = [flag for flag, _ in named if not (getattr(arguments, key := FLAGS[flag].key) or chosen.get(key))]
    if missing:
        output = ["--onnx", str(arguments.onnx)] if command == "export" else []
        words = [word for flag, name in named for word in (f"--{flag}", name.replace(FACTORY, "FILE.py"))]
        raise UsageError(
            f"This model's {missing[0].replace('env', 'environment')} is Python code, which is only imported when you "
            f"name it. If you trust it, run:\n{shlex.join(['hogwild', command, str(path), *words, *output])}"
        )


def _wrappers(arguments: argparse.Namespace) -> list[Code]:
    names = getattr(arguments, "env.wrappers") or []
    return [Code.of(name, "wrapper") for name in names if name.lower() != "none"]


def open_requested_model(arguments: argparse.Namespace, command: str | None = None) -> tuple[Checkpoint, Path]:
    """`command` is given by those that will need the code that the model names."""
    env_id = getattr(arguments, "env.id") or _scenario(arguments).get("env.id")
    if arguments.model:
        path = model_file(arguments.model)
    elif env_id:
        task = TaskId(absolute_id(env_id), parse_env_kwargs(getattr(arguments, "env.kwargs")))
        task.wrappers.extend(map(str, _wrappers(arguments)))
        path = find_model(getattr(arguments, "output.load_model_dir") or "trained_models", task)
    else:
        raise UsageError("Name a model file or a run folder, or use --env ID for trained_models/ID.dat.")
    model = open_model(path, env_id)
    if command:
        _require_named_code(arguments, model, path, command)
    pass_encoder(model, getattr(arguments, "agent.encoder"))
    for key in ("agent.model", "agent.hidden_size"):
        given = getattr(arguments, key, None)
        if given and loading.build({key: given}).get(key) != model.config.get(key):
            Console().warn(f"{path} has {key}={model.config.get(key)}, which is used in place of {given}.")
    return model, path


def requested_source(arguments: argparse.Namespace, model: Checkpoint) -> EnvSource:
    saved, given, chosen = model.config.env, getattr(arguments, "env.id"), _scenario(arguments)
    if chosen and (given or chosen["env.id"]) != chosen["env.id"]:
        raise UsageError(f"The scenario {chosen['scenario.name']} is for {chosen['env.id']}, not {given}.")
    if not (given or names_code(chosen.get("env.id", ""))):
        given = chosen.get("env.id")
    scenario = loading.build(chosen).scenario if getattr(arguments, "scenario.name") else model.config.scenario
    notify = getattr(arguments, "scenario.notify")
    if notify and not scenario.parameters:
        raise UsageError("--notify needs a --scenario.")
    notify = loading.build({"scenario.notify": notify or model.config.scenario.notify}).scenario.notify
    # Only a model that is named brings its own arguments. --env alone asks for the plain task.
    same = arguments.model and (not given or env_file_name(given) == env_file_name(model.config.env_id))
    kwargs = (saved.kwargs if same else {}) | parse_env_kwargs(getattr(arguments, "env.kwargs"))
    return EnvSource(
        absolute_id(given or model.config.env_id),
        kwargs,
        scenario=dataclasses.replace(scenario, notify=notify),
        wrappers=_wrappers(arguments),
        opponent=named_rule(getattr(arguments, "env.opponent"), "opponent"),
    )


def named_rule(name: str | None, role: str) -> Code | None:
    """None stands for random play."""
    if not name or name.lower() == "random":
        return None
    (rule := Code.of(name, role)).load()
    return rule


@contextlib.contextmanager
def opened_task(
    arguments: argparse.Namespace, command: str, render_mode: str | None
) -> Iterator[tuple[Checkpoint, MultiAgentEnv, TaskId]]:
    if not 1 <= arguments.num_episodes <= MAX_EPISODES:
        raise UsageError(f"--num-episodes must be between 1 and {MAX_EPISODES:,}, not {arguments.num_episodes}.")
    if arguments.seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {arguments.seed}.")
    model, path = open_requested_model(arguments, command)
    source, config = requested_source(arguments, model), model.config
    config.env.opponent = str(source.opponent or "random")
    if (limit := arguments.max_episode_length) is not None:
        if limit < 1:
            raise UsageError(f"--max-episode-length must be 1 or more, not {limit}.")
        config.collector.max_frames_per_traj = limit
    seed_globals(arguments.seed % 2**63)
    with opened_env(source, config, render_mode) as env:
        check_fit(model.specs, env.adapter.spaces, path, source.id)
        if render_mode == "human":
            env.on_frame = _leave_if_closed
        Console(getattr(arguments, "json", False)).say(f"Model: {path}")
        yield (
            model,
            env,
            TaskId(source.id, source.kwargs, source.scenario, TaskId.of(config).limits, [*map(str, source.wrappers)]),
        )


def requested_episodes(arguments: argparse.Namespace, model: Checkpoint, env: MultiAgentEnv) -> Iterator[Episode]:
    # One at a time, so that the actions are exactly those of Agent.act.
    gpu_id = getattr(arguments, "gpu_id", -1)
    check_gpus(loading.build({"training.gpu_ids": gpu_id}))
    policy_set = PolicySet(model, device="cpu" if gpu_id < 0 else f"cuda:{gpu_id}")
    yield from play_episodes(policy_set, [env], range(arguments.seed, arguments.seed + arguments.num_episodes))
    if bad := env.bad_rewards + sum(policy.bad_observations for policy in policy_set.policies.values()):
        Console().warn(
            f"{bad:,} observations or rewards held NaN or infinity. An episode with such a reward scores -inf."
        )


def episode_line(episode: Episode) -> str:
    capped = " (cut at the length limit)" if episode.hit_limit else ""
    return f"seed {episode.seed}: reward {format_score(episode.reward)}, length {episode.length}{capped}"


def prepare_drawing(in_window: bool) -> None:
    """Before the environment is made, since pygame and MuJoCo read these as they load."""
    headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if in_window and headless and "SDL_VIDEODRIVER" not in os.environ:
        raise UsageError("There is no display to open a window on. Record instead, with play --video out.mp4.")
    if not in_window:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if headless and (library := next(filter(ctypes.util.find_library, ("EGL", "OSMesa")), None)):
            os.environ.setdefault("MUJOCO_GL", library.lower())
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def _leave_if_closed() -> None:
    """Gymnasium's windows ignore their own close button."""
    pygame = sys.modules.get("pygame")
    if pygame and pygame.display.get_init() and pygame.event.peek(pygame.QUIT):
        raise SystemExit(0)
