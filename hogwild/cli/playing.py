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
from hogwild.config.schema import Layer
from hogwild.config.values import parse_env_kwargs
from hogwild.envs.fit import check_fit
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.scenario import STATIONARY, read_scenario
from hogwild.envs.sources import FACTORY, EnvSource, absolute_id, names_code
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.evaluation.episodes import Episode, play_episodes
from hogwild.player_util import PolicySet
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


def open_requested_model(arguments: argparse.Namespace) -> tuple[Checkpoint, Path]:
    env_id = getattr(arguments, "env.id") or _scenario(arguments).get("env.id")
    if arguments.model:
        path = model_file(arguments.model)
    elif env_id:
        task = TaskId(absolute_id(env_id), parse_env_kwargs(getattr(arguments, "env.kwargs")))
        path = find_model(getattr(arguments, "output.load_model_dir") or "trained_models", task)
    else:
        raise UsageError("Name a model file or a run folder, or use --env ID for trained_models/ID.dat.")
    model = open_model(path, env_id)
    for key in ("agent.model", "agent.hidden_size"):
        given = getattr(arguments, key, None)
        if given and loading.build({key: given}).get(key) != model.config.get(key):
            Console().warn(f"{path} has {key}={model.config.get(key)}, which is used in place of {given}.")
    return model, path


def _source(arguments: argparse.Namespace, model: Checkpoint, path: Path, command: str) -> EnvSource:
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
    if not given and names_code(model.config.env_id):
        env_id = "FILE.py:FACTORY" if model.config.env_id.startswith(FACTORY) else model.config.env_id
        raise UsageError(
            "This model's environment is Python code, which is only imported when you name it. If you trust it, run:\n"
            + shlex.join(["hogwild", command, str(path), "--env", env_id])
        )
    # Only a model that is named brings its own arguments. --env alone asks for the plain task.
    same = arguments.model and (not given or env_file_name(given) == env_file_name(model.config.env_id))
    kwargs = (saved.kwargs if same else {}) | parse_env_kwargs(getattr(arguments, "env.kwargs"))
    return EnvSource(
        absolute_id(given or model.config.env_id), kwargs, scenario=dataclasses.replace(scenario, notify=notify)
    )


@contextlib.contextmanager
def opened_task(
    arguments: argparse.Namespace, command: str, render_mode: str | None
) -> Iterator[tuple[Checkpoint, MultiAgentEnv, TaskId]]:
    if not 1 <= arguments.num_episodes <= MAX_EPISODES:
        raise UsageError(f"--num-episodes must be between 1 and {MAX_EPISODES:,}, not {arguments.num_episodes}.")
    if arguments.seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {arguments.seed}.")
    model, path = open_requested_model(arguments)
    source, config = _source(arguments, model, path, command), model.config
    if (limit := arguments.max_episode_length) is not None:
        if limit < 1:
            raise UsageError(f"--max-episode-length must be 1 or more, not {limit}.")
        config = dataclasses.replace(config, collector=dataclasses.replace(config.collector, max_frames_per_traj=limit))
    seed_globals(arguments.seed % 2**63)
    with opened_env(source, config, render_mode) as env:
        check_fit(model.specs, env.adapter.spaces, path, source.id)
        if render_mode == "human":
            env.on_frame = _leave_if_closed
        Console(getattr(arguments, "json", False)).say(f"Model: {path}")
        yield model, env, TaskId(source.id, source.kwargs, source.scenario, TaskId.of(config).limits)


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
