"""What eval, play and export share: reading their flags, and getting ready to draw."""

import argparse
import ctypes.util
import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hogwild.config import loading
from hogwild.config.values import parse_env_kwargs
from hogwild.envs.task_id import TaskId
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.paths import env_file_name
from hogwild.playback.request import Opened, PlayRequest
from hogwild.reporting.console import Console
from hogwild.storage.checkpoint import Checkpoint


class EachFrame(Wrapper):
    """Calls a function after each reset and step."""

    def __init__(self, envs: Any, function: Callable[[], object]) -> None:
        super().__init__(envs)
        self.function = function

    def reset(self, copies: Sequence[int], seeds: Sequence[int] | None = None) -> Any:
        observations = self.envs.reset(copies, seeds)
        self.function()
        return observations

    def step(self, actions: Any, active: Any = None) -> Any:
        step = self.envs.step(actions, active)
        self.function()
        return step


def play_request(arguments: argparse.Namespace) -> PlayRequest:
    flags = vars(arguments)
    keys = {"env": "env.id", "wrappers": "env.wrappers", "encoder": "network.encoder", "opponent": "env.opponent"}
    keys |= {"scenario": "scenario.name", "notify": "scenario.notify", "load_model_dir": "output.load_model_dir"}
    keys |= {"limit": "limits.rules", "smooth": "limits.smooth", "vary": "env.vary", "cell": "network.cell"}
    values = {item.name: flags.get(keys.get(item.name, item.name)) for item in dataclasses.fields(PlayRequest)}
    values["env_kwargs"] = parse_env_kwargs(flags.get("env.kwargs"))
    return PlayRequest(**{name: value for name, value in values.items() if value is not None})


def _warn_of_architecture(arguments: argparse.Namespace, model: Checkpoint, path: Path) -> None:
    for key in ("network.model", "network.hidden_size"):
        given = getattr(arguments, key, None)
        if given and loading.build({key: given}).get(key) != model.config.get(key):
            Console().warn(f"{path} has {key}={model.config.get(key)}, which is used in place of {given}.")


def open_requested_model(arguments: argparse.Namespace, command: str | None = None) -> tuple[Checkpoint, Path]:
    """`command` is given by those that will need the code that the model names."""
    output = ["--onnx", str(arguments.onnx)] if command == "export" else []
    return play_request(arguments).open_model([command, *output] if command else [])


def begin_playing(
    arguments: argparse.Namespace, model: Checkpoint, path: Path, opened: Opened, in_window: bool
) -> None:
    _warn_of_architecture(arguments, model, path)
    if in_window:
        opened.envs = EachFrame(opened.envs, _leave_if_closed)
    Console(getattr(arguments, "json", False)).say(f"Model: {path}")


def short_task(task: TaskId) -> str:
    """For a title."""
    return str(dataclasses.replace(task, env_id=env_file_name(task.env_id), limits={}))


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
