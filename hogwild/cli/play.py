"""hogwild play: shows a model in a window, or records it."""

import argparse
import contextlib
import sys

from hogwild.cli.playing import named_rule, opened_task, play_request, prepare_drawing, requested_episodes, short_task
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.errors import UsageError, one_line
from hogwild.evaluation.baseline import play_baseline
from hogwild.export.checking import check_target
from hogwild.playback.request import episode_line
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
    rule, traces = named_rule(arguments.baseline, "baseline"), dict[str, Trace]()
    prepare_drawing(in_window=not (destination or traced))
    with contextlib.ExitStack() as stack:
        mode = "rgb_array" if destination else None if traced else "human"
        model, env, task = stack.enter_context(opened_task(arguments, "play", mode))
        if traced:
            check_target(model, traced)
            env.observers.append(traces.setdefault("model", Trace(model.config, env)))
        if destination:
            rate = getattr(env.adapter.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(destination, rate))
            env.on_frame = lambda: add(_render(env, task.env_id))
        for episode in requested_episodes(arguments, model, env):
            console.say(f"{task}, {episode_line(episode)}")
    if arguments.baseline:
        request = play_request(arguments)
        with request.opened(*request.open_model()) as (env, _):
            env.observers.append(traces.setdefault("baseline", Trace(model.config, env)))
            for episode in play_baseline(env, rule, list(request.seeds)):
                console.say(f"Baseline, {episode_line(episode)}")
    if traced:
        write_traces(traces, f"{short_task(task)}, seed {arguments.seed}", traced)
        console.say(f"Trace: {arguments.trace}")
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
