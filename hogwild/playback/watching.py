"""Shows a model in a window, or records it."""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

from hogwild.envs.batch import BatchEnv
from hogwild.envs.user_code import Named, check_arguments
from hogwild.errors import UsageError, one_line
from hogwild.export.formats import check_target
from hogwild.paths import check_suffix, user_path
from hogwild.playback.drawing import EachFrame, episode_line, in_window, prepare_drawing
from hogwild.playback.playing import Playback
from hogwild.playback.request import PlayRequest
from hogwild.playback.trace import Trace, trace_picture, trace_table
from hogwild.player import Player
from hogwild.reporting.console import Console
from hogwild.reporting.notebook import Shown
from hogwild.reporting.video import recording
from hogwild.utils import write_output


def play(
    model: str | os.PathLike[str] | Player | None = None,
    env: Named | None = None,
    video: str | os.PathLike[str] = "play.mp4",
    **options: Any,
) -> Shown:
    """Record a model's episode as .mp4 or .gif. Returns that file's path, which a notebook shows.

    `model`, `env` and the options are as for `evaluate`.
    """
    check_arguments(PlayRequest, options, "play")
    options.setdefault("num_episodes", 1)
    watch(PlayRequest(model, env, **options), path := user_path(video), None)
    return Shown(path)


def watch(request: PlayRequest, film: Path | None, traced: Path | None) -> None:
    """With neither a `film` nor a trace, it opens a window."""
    console = Console()
    written = [f"{kind}: {path}" for kind, path in (("Trace", traced), ("Video", film)) if path]
    if film:
        check_suffix(film := film.absolute(), "--video", ".mp4", ".gif")
    if traced:
        check_suffix(traced := traced.absolute(), "--trace", ".png", ".svg", ".pdf", ".csv")
    elif request.baseline:
        raise UsageError("play shows a --baseline only in a --trace.")
    mode = "rgb_array" if film else None if traced else "human"
    prepare_drawing(mode == "human")
    playback = Playback(request, "play")
    traces = dict[str, Trace]()
    console.say(f"Model: {playback.path}")

    def wrap(side: str, envs: BatchEnv) -> BatchEnv:
        if traced:
            check_target(playback.model, traced)
            envs = traces[side] = Trace(envs, playback)
        if film and side == "model":
            rate = getattr(envs.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(recording(film, rate))
            return EachFrame(envs, lambda: add(_render(envs, playback.task.env_id)))
        return envs if traced else in_window(envs)

    with contextlib.ExitStack() as stack:
        for side in playback.sides:
            for episode in playback.episodes(
                side, functools.partial(wrap, side), None, mode if side == "model" else None
            ):
                console.say(f"{playback.task if side == 'model' else 'Baseline'}, {episode_line(episode)}")
    if traced:
        title = f"{playback.task.title}, seed {request.seed}"
        is_table = traced.suffix.lower() == ".csv"
        write_output(traced, trace_table(traces) if is_table else trace_picture(traces, title, traced.suffix))
    for line in written:
        console.say(line)


def _render(envs: BatchEnv, env_id: str) -> object:
    try:
        return envs.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None
    except Exception as error:
        hint = " Without a display, MuJoCo needs EGL or OSMesa (libegl1 or libosmesa6)." * ("mujoco" in sys.modules)
        raise UsageError(f"{env_id} could not be drawn: {one_line(error)}.{hint}") from None
