"""hogwild export: writes a model for deployment."""

import argparse
import dataclasses
import shlex

import numpy as np

from hogwild.cli.playing import play_request
from hogwild.envs.sources import code_flags
from hogwild.errors import UsageError
from hogwild.evaluation.scores import mean_interval
from hogwild.export import formats
from hogwild.export.formats import check_target
from hogwild.export.int8 import rounded
from hogwild.extension import built_in_extensions
from hogwild.playback.request import PlayRequest
from hogwild.playback.scoring import score_model
from hogwild.player import Player
from hogwild.reporting.console import Console
from hogwild.reporting.verdicts import limit_line
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import format_interval, format_score


def _cost_of_bytes(request: PlayRequest, model: Checkpoint) -> list[str]:
    """The rounded model's score beside the model's own, on the same seeds."""
    if request.unnamed_code(model.config):
        return [f"To see what bytes do to the score, name the task's code: {shlex.join(code_flags(model.config))}"]
    goals = [goal for extension in built_in_extensions(model.config) for goal in extension.requirements()]
    episodes = max([request.num_episodes, *(goal.least_episodes for goal in goals)])
    ours, theirs = (
        score_model(dataclasses.replace(request, model=Player(item), num_episodes=episodes))
        for item in (rounded(model), model)
    )
    changes = np.subtract(ours["episode_rewards"], theirs["episode_rewards"])
    means = [format_score(scores["mean_reward"]) for scores in (ours, theirs)]
    change = format_score(changes.mean()) + format_interval(mean_interval(changes.tolist()))
    return [
        f"With bytes it scores {means[0]} over {episodes} episodes of {ours['task']}, and with floats {means[1]}.",
        f"That is a change of {change}.",
        *(f"With bytes: {limit_line(name, report)}" for name, report in ours["limits"].items()),
    ]


def export(arguments: argparse.Namespace) -> None:
    if arguments.int8 and not arguments.c:
        raise UsageError("--int8 is for a C header. Add --c policy.h.")
    wanted = {name: target for name in ("onnx", "c", "numpy", "fmu") if (target := getattr(arguments, name))}
    if not wanted:
        raise UsageError("Say what to write: --onnx policy.onnx, --c policy.h, --numpy policy.py or --fmu policy.fmu.")
    request = play_request(arguments)
    model, _ = request.open_model(*["export", "--onnx", str(arguments.onnx)] * bool(arguments.onnx))
    if len({target.resolve() for target in wanted.values()}) < len(wanted):
        raise UsageError("Two formats would be written to one file. Give each its own.")
    for target in wanted.values():
        check_target(model, target)
    for name, target in wanted.items():
        Console().say("\n".join(formats.export(model, name, target, arguments.policy, arguments.int8 and name == "c")))
    if arguments.int8:
        Console().say("\n".join(_cost_of_bytes(request, model)))
