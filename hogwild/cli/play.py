"""hogwild play: shows a model in a window, or records it."""

import argparse
import contextlib
import sys

from hogwild.cli.playing import opened_task, prepare_drawing, requested_episodes
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.errors import UsageError, one_line
from hogwild.playback.request import episode_line
from hogwild.reporting import video
from hogwild.reporting.console import Console


def play(arguments: argparse.Namespace) -> None:
    console, destination = Console(), arguments.video and arguments.video.absolute()
    if destination:
        video.check_destination(destination)
    prepare_drawing(in_window=not destination)
    with contextlib.ExitStack() as stack:
        model, env, task = stack.enter_context(opened_task(arguments, "play", "rgb_array" if destination else "human"))
        if destination:
            rate = getattr(env.adapter.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(destination, rate))
            env.on_frame = lambda: add(_render(env, task.env_id))
        for episode in requested_episodes(arguments, model, env):
            console.say(f"{task}, {episode_line(episode)}")
    if destination:
        console.say(f"Video: {arguments.video}")


def _render(env: MultiAgentEnv, env_id: str) -> object:
    try:
        return env.adapter.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None
    except Exception as error:
        hint = " Without a display, MuJoCo needs EGL or OSMesa (libegl1 or libosmesa6)." * ("mujoco" in sys.modules)
        raise UsageError(f"{env_id} could not be drawn: {one_line(error)}.{hint}") from None
