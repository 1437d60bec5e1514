"""hogwild play: shows a model in a window, or records it."""

import argparse
import contextlib
import functools
import sys

from hogwild.cli.playing import EachFrame, episode_line, in_window, play_request, prepare_drawing
from hogwild.envs.batch import BatchEnv
from hogwild.errors import UsageError, one_line
from hogwild.export.formats import check_target
from hogwild.paths import check_suffix
from hogwild.playback.playing import Playback
from hogwild.playback.trace import Trace, trace_picture, trace_table
from hogwild.reporting import video
from hogwild.reporting.console import Console
from hogwild.utils import write_output


def play(arguments: argparse.Namespace) -> None:
    console = Console()
    film = arguments.video
    traced = arguments.trace
    if film:
        check_suffix(film := film.absolute(), "--video", ".mp4", ".gif")
    if traced:
        check_suffix(traced := traced.absolute(), "--trace", ".png", ".svg", ".pdf", ".csv")
    elif arguments.baseline:
        raise UsageError("play shows a --baseline only in a --trace.")
    mode = "rgb_array" if film else None if traced else "human"
    prepare_drawing(mode == "human")
    playback = Playback(play_request(arguments), "play")
    traces = dict[str, Trace]()
    console.say(f"Model: {playback.path}")

    def wrap(side: str, envs: BatchEnv) -> BatchEnv:
        if traced:
            check_target(playback.model, traced)
            envs = traces[side] = Trace(envs, playback)
        if film and side == "model":
            rate = getattr(envs.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(film, rate))
            return EachFrame(envs, lambda: add(_render(envs, playback.task.env_id)))
        return envs if traced else in_window(envs)

    with contextlib.ExitStack() as stack:
        for side in playback.sides:
            for episode in playback.episodes(
                side, functools.partial(wrap, side), None, mode if side == "model" else None
            ):
                console.say(f"{playback.task if side == 'model' else 'Baseline'}, {episode_line(episode)}")
    if traced:
        title = f"{playback.task.title}, seed {arguments.seed}"
        is_table = traced.suffix.lower() == ".csv"
        write_output(traced, trace_table(traces) if is_table else trace_picture(traces, title, traced.suffix))
        console.say(f"Trace: {arguments.trace}")
    if film:
        console.say(f"Video: {arguments.video}")


def _render(envs: BatchEnv, env_id: str) -> object:
    try:
        return envs.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None
    except Exception as error:
        hint = " Without a display, MuJoCo needs EGL or OSMesa (libegl1 or libosmesa6)." * ("mujoco" in sys.modules)
        raise UsageError(f"{env_id} could not be drawn: {one_line(error)}.{hint}") from None
