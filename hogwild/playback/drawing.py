"""What eval and play share to show an episode."""

import ctypes.util
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from hogwild.envs.batch import BatchEnv
from hogwild.envs.wrappers import Wrapper
from hogwild.errors import UsageError
from hogwild.evaluation.play import Episode
from hogwild.utils import format_score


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


def episode_line(episode: Episode) -> str:
    capped = " (cut at the length limit)" if episode.cut else ""
    return f"seed {episode.seed}: reward {format_score(episode.reward)}, length {episode.length}{capped}"


def prepare_drawing(has_window: bool) -> None:
    """Before the environment is made, since pygame and MuJoCo read these as they load."""
    headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if has_window and headless and "SDL_VIDEODRIVER" not in os.environ:
        raise UsageError("There is no display to open a window on. Record instead, with play --video out.mp4.")
    if not has_window:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if headless and (library := next(filter(ctypes.util.find_library, ("EGL", "OSMesa")), None)):
            os.environ.setdefault("MUJOCO_GL", library.lower())
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def in_window(envs: BatchEnv) -> BatchEnv:
    """Gymnasium's windows ignore their own close button."""

    def leave_if_closed() -> None:
        pygame = sys.modules.get("pygame")
        if pygame and pygame.display.get_init() and pygame.event.peek(pygame.QUIT):
            raise SystemExit(0)

    return EachFrame(envs, leave_if_closed)
