"""hogwild play: shows a model in a window, or records it."""

import argparse
import contextlib
import sys

from hogwild.cli.playing import (
    EachFrame,
    begin_playing,
    open_requested_model,
    play_request,
    prepare_drawing,
    short_task,
)
from hogwild.envs.batch import BatchEnv
from hogwild.errors import UsageError, one_line
from hogwild.export.formats import check_target
from hogwild.playback.request import as_rule, episode_line
from hogwild.playback.trace import Trace, check_destination, write_traces
from hogwild.reporting import video
from hogwild.reporting.console import Console


def play(arguments: argparse.Namespace) -> None:
    console, destination = Console(), arguments.video and arguments.video.absolute()
    if destination:
        video.check_destination(destination)
    if traced := arguments.trace and arguments.trace.absolute():
        check_destination(traced)
    elif arguments.baseline:
        raise UsageError("play shows a --baseline only in a --trace.")
    rule, traces = as_rule(arguments.baseline, "baseline"), dict[str, Trace]()
    prepare_drawing(in_window=not (destination or traced))
    with contextlib.ExitStack() as stack:
        mode = "rgb_array" if destination else None if traced else "human"
        request, (model, path) = play_request(arguments), open_requested_model(arguments, "play")
        opened = stack.enter_context(request.opened(model, path, mode, one_copy=True))
        begin_playing(arguments, model, path, opened, in_window=mode == "human")
        envs, task = opened.envs, opened.task
        if traced:
            check_target(model, traced)
            opened.envs = traces["model"] = Trace(model, opened)
        if destination:
            rate = getattr(envs.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(destination, rate))
            opened.envs = EachFrame(opened.envs, lambda: add(_render(envs, task.env_id)))
        for episode in request.episodes(model, opened):
            console.say(f"{task}, {episode_line(episode)}")
    if arguments.baseline:
        with request.opened(model, path, one_copy=True) as opened:
            opened.envs = traces["baseline"] = Trace(model, opened)
            for episode in request.rule_episodes(rule, opened):
                console.say(f"Baseline, {episode_line(episode)}")
    if traced:
        write_traces(traces, f"{short_task(task)}, seed {arguments.seed}", traced)
        console.say(f"Trace: {arguments.trace}")
    if destination:
        console.say(f"Video: {arguments.video}")


def _render(envs: BatchEnv, env_id: str) -> object:
    try:
        return envs.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None
    except Exception as error:
        hint = " Without a display, MuJoCo needs EGL or OSMesa (libegl1 or libosmesa6)." * ("mujoco" in sys.modules)
        raise UsageError(f"{env_id} could not be drawn: {one_line(error)}.{hint}") from None
