"""eval, play and export: the commands that use a trained model."""

import argparse
import contextlib
import ctypes
import dataclasses
import json
import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hogwild import settings, video
from hogwild.arguments import parse_env_kwargs
from hogwild.checkpoint import Checkpoint
from hogwild.console import Console
from hogwild.env_source import FACTORY, EnvSource, absolute_id, names_code
from hogwild.errors import UsageError
from hogwild.game import Game
from hogwild.model_store import model_path, open_model
from hogwild.player_util import Episode, Team, play_episodes
from hogwild.robustness import scenario_summary, write_summary
from hogwild.scenario import STATIONARY, packaged_scenarios, read_scenario
from hogwild.scores import interquartile_mean
from hogwild.settings import Layer
from hogwild.task import check_fit, open_game
from hogwild.utils import env_file_name, seed_globals

MAX_EPISODES = 10**6


def _scenario(arguments: argparse.Namespace) -> Layer:
    name = getattr(arguments, "scenario.name", None)
    return read_scenario(name) if name not in (None, STATIONARY) else {}


def _open(arguments: argparse.Namespace) -> tuple[Checkpoint, Path]:
    env_id = getattr(arguments, "env.id") or _scenario(arguments).get("env.id")
    if arguments.model:
        path = Path(arguments.model).expanduser()
    elif env_id:
        path = model_path(getattr(arguments, "output.load_model_dir") or "trained_models", env_id)
    else:
        raise UsageError("Name a model file, or use --env ID for trained_models/ID.dat.")
    if path.is_dir():
        path /= "best.dat" if (path / "best.dat").exists() else "latest.dat"
    return open_model(path, env_id), path


def _source(arguments: argparse.Namespace, model: Checkpoint, path: Path, command: str) -> EnvSource:
    saved, given, chosen = model.config.env, getattr(arguments, "env.id"), _scenario(arguments)
    if chosen and (given or chosen["env.id"]) != chosen["env.id"]:
        raise UsageError(f"The scenario {chosen['scenario.name']} is for {chosen['env.id']}, not {given}.")
    if not (given or names_code(chosen.get("env.id", ""))):
        given = chosen.get("env.id")
    scenario = settings.build(chosen).scenario if getattr(arguments, "scenario.name") else model.config.scenario
    notify = getattr(arguments, "scenario.notify")
    if notify and not scenario.parameters:
        raise UsageError("--notify needs a --scenario.")
    notify = settings.build({"scenario.notify": notify or model.config.scenario.notify}).scenario.notify
    if not given and names_code(model.config.env_id):
        env_id = "FILE.py:FACTORY" if model.config.env_id.startswith(FACTORY) else model.config.env_id
        raise UsageError(
            "This model's environment is Python code, which is only imported when you name it. If you trust it, run:\n"
            + shlex.join(["hogwild", command, str(path), "--env", env_id])
        )
    same = not given or env_file_name(given) == env_file_name(model.config.env_id)
    kwargs = (saved.kwargs if same else {}) | parse_env_kwargs(getattr(arguments, "env.kwargs"))
    return EnvSource(
        absolute_id(given or model.config.env_id), kwargs, scenario=dataclasses.replace(scenario, notify=notify)
    )


@contextlib.contextmanager
def _stage(
    arguments: argparse.Namespace, command: str, render_mode: str | None
) -> Iterator[tuple[Checkpoint, Game, EnvSource]]:
    if not 1 <= arguments.num_episodes <= MAX_EPISODES:
        raise UsageError(f"--num-episodes must be between 1 and {MAX_EPISODES:,}, not {arguments.num_episodes}.")
    if arguments.seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {arguments.seed}.")
    model, path = _open(arguments)
    source, config = _source(arguments, model, path, command), model.config
    if (limit := arguments.max_episode_length) is not None:
        if limit < 1:
            raise UsageError(f"--max-episode-length must be 1 or more, not {limit}.")
        config = dataclasses.replace(config, collector=dataclasses.replace(config.collector, max_frames_per_traj=limit))
    seed_globals(arguments.seed % 2**63)
    with contextlib.closing(open_game(source, config, render_mode)) as game:
        check_fit(model.specs, game.env.spaces, path, source.id)
        yield model, game, source


def _episodes(arguments: argparse.Namespace, model: Checkpoint, game: Game) -> Iterator[Episode]:
    # One at a time, so that the actions are exactly those of Agent.act.
    team = Team(model)
    yield from play_episodes(team, [game], range(arguments.seed, arguments.seed + arguments.num_episodes))
    if bad := game.bad_rewards + sum(policy.bad_observations for policy in team.policies.values()):
        Console().warn(f"{bad:,} observations or rewards held NaN or infinity. Such rewards count as 0.")


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    rewards = [episode.reward for episode in episodes]
    summary: dict[str, Any] = {
        "mean_reward": float(np.mean(rewards)),
        "std_reward": float(np.std(rewards)),
        "iqm_reward": interquartile_mean(rewards),
        "episode_rewards": rewards,
        "episode_lengths": [episode.length for episode in episodes],
        "capped_episodes": sum(episode.hit_limit for episode in episodes),
    }
    agents = sorted({agent for episode in episodes for agent in episode.agent_rewards})
    if len(agents) > 1:
        summary["agent_rewards"] = {agent: [item.agent_rewards.get(agent) for item in episodes] for agent in agents}
    return summary


def _tell(episode: Episode, console: Console) -> Episode:
    capped = " (cut at the length limit)" if episode.hit_limit else ""
    console.say(f"seed {episode.seed}: reward {episode.reward:.2f}, length {episode.length}{capped}")
    return episode


@contextlib.contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever an environment prints, from Python or from C, must not get into the JSON."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def _evaluate_one(arguments: argparse.Namespace, console: Console) -> dict[str, Any]:
    with _stage(arguments, "eval", None) as (model, game, source):
        played = [
            (_tell(episode, console), getattr(game.env.first, "changes", 0) if source.scenario.parameters else 0)
            for episode in _episodes(arguments, model, game)
        ]
    summary = {"env": source.id, "seed": arguments.seed} | summarise([episode for episode, _ in played])
    console.say(
        f"{source.id}: mean reward {summary['mean_reward']:.2f}, standard deviation {summary['std_reward']:.2f}, "
        f"interquartile mean {summary['iqm_reward']:.2f} over {arguments.num_episodes} episodes"
    )
    if source.scenario.parameters:
        report = scenario_summary(source.id, source.scenario, played)
        console.say(f"Summary: {write_summary(report, arguments.results_dir)}")
        summary |= report
    return summary


def evaluate(arguments: argparse.Namespace) -> None:
    console = Console(quiet=arguments.json)
    with _stdout_to_stderr() if arguments.json else contextlib.nullcontext():
        if getattr(arguments, "scenario.name") != "all":
            summary = _evaluate_one(arguments, console)
        elif arguments.model or getattr(arguments, "env.id"):
            raise UsageError("--scenario all plays each environment's published model, so it takes no model or --env.")
        else:
            each = {
                name: argparse.Namespace(**vars(arguments) | {"scenario.name": name}) for name in packaged_scenarios()
            }
            summary = {name: _evaluate_one(own, console) for name, own in each.items()}
    if arguments.json:
        print(json.dumps(summary))


def play(arguments: argparse.Namespace) -> None:
    console = Console()
    if arguments.video:
        video.check_destination(arguments.video)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    elif sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"} & os.environ.keys():
        raise UsageError("There is no display to open a window on. Record instead, with --video out.mp4.")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    with contextlib.ExitStack() as stack:
        model, game, source = stack.enter_context(
            _stage(arguments, "play", "rgb_array" if arguments.video else "human")
        )
        if arguments.video:
            rate = getattr(game.env.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(arguments.video, rate))
            game.on_frame = lambda: add(_render(game, source.id))
        else:
            game.on_frame = _leave_if_closed
        for episode in _episodes(arguments, model, game):
            _tell(episode, console)
    if arguments.video:
        console.say(f"Video: {arguments.video}")


def _render(game: Game, env_id: str) -> object:
    try:
        return game.env.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None


def _leave_if_closed() -> None:
    """Gymnasium's windows ignore their own close button."""
    pygame = sys.modules.get("pygame")
    if pygame and pygame.display.get_init() and pygame.event.peek(pygame.QUIT):
        raise SystemExit(0)


def export(arguments: argparse.Namespace) -> None:
    from hogwild.export import export_onnx

    model, path = _open(arguments)
    if arguments.onnx.resolve() == path.resolve():
        raise UsageError(f"--onnx would overwrite the model {path}.")
    inputs, outputs = export_onnx(model, arguments.onnx, arguments.policy)
    Console().say(f"Inputs: {', '.join(inputs)}. Outputs: {', '.join(outputs)}.\nGraph: {arguments.onnx}")
