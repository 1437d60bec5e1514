"""eval, play and export: the commands that use a trained model."""

import argparse
import contextlib
import ctypes
import ctypes.util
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
from hogwild.checkpoint import Checkpoint
from hogwild.console import Console
from hogwild.env_source import FACTORY, EnvSource, absolute_id, names_code
from hogwild.errors import UsageError, one_line
from hogwild.game import Game
from hogwild.model_store import find_model, model_file, open_model
from hogwild.player_util import Episode, Team, play_episodes
from hogwild.resources import check_gpus
from hogwild.robustness import scenario_summary, write_summary
from hogwild.scenario import STATIONARY, packaged_scenarios, read_scenario
from hogwild.scores import interquartile_mean
from hogwild.settings import Layer
from hogwild.task import check_fit, opened_game
from hogwild.task_id import TaskId
from hogwild.utils import SPOILT_SCORE, env_file_name, format_score, open_episode_log, seed_globals
from hogwild.values import parse_env_kwargs
from hogwild.yaml_text import BOOLEANS

MAX_EPISODES = 10**6


def _scenario(arguments: argparse.Namespace) -> Layer:
    name = getattr(arguments, "scenario.name", None)
    return read_scenario(name) if name and name.lower() != STATIONARY else {}


def _open(arguments: argparse.Namespace) -> tuple[Checkpoint, Path]:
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
        if given and settings.build({key: given}).get(key) != model.config.get(key):
            Console().warn(f"{path} has {key}={model.config.get(key)}, which is used in place of {given}.")
    return model, path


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
    # Only a model that is named brings its own arguments. --env alone asks for the plain task.
    same = arguments.model and (not given or env_file_name(given) == env_file_name(model.config.env_id))
    kwargs = (saved.kwargs if same else {}) | parse_env_kwargs(getattr(arguments, "env.kwargs"))
    return EnvSource(
        absolute_id(given or model.config.env_id), kwargs, scenario=dataclasses.replace(scenario, notify=notify)
    )


@contextlib.contextmanager
def _stage(
    arguments: argparse.Namespace, command: str, render_mode: str | None
) -> Iterator[tuple[Checkpoint, Game, TaskId]]:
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
    with opened_game(source, config, render_mode) as game:
        check_fit(model.specs, game.env.spaces, path, source.id)
        if render_mode == "human":
            game.on_frame = _leave_if_closed
        Console(getattr(arguments, "json", False)).say(f"Model: {path}")
        yield model, game, TaskId(source.id, source.kwargs, source.scenario, TaskId.of(config).limits)


def _episodes(arguments: argparse.Namespace, model: Checkpoint, game: Game) -> Iterator[Episode]:
    # One at a time, so that the actions are exactly those of Agent.act.
    gpu_id = getattr(arguments, "gpu_id", -1)
    check_gpus(settings.build({"training.gpu_ids": gpu_id}))
    team = Team(model, device="cpu" if gpu_id < 0 else f"cuda:{gpu_id}")
    yield from play_episodes(team, [game], range(arguments.seed, arguments.seed + arguments.num_episodes))
    if bad := game.bad_rewards + sum(policy.bad_observations for policy in team.policies.values()):
        Console().warn(
            f"{bad:,} observations or rewards held NaN or infinity. An episode with such a reward scores -inf."
        )


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    rewards = [episode.reward for episode in episodes]
    summary: dict[str, Any] = {
        "mean_reward": SPOILT_SCORE if SPOILT_SCORE in rewards else float(np.mean(rewards)),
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


def _line(episode: Episode) -> str:
    capped = " (cut at the length limit)" if episode.hit_limit else ""
    return f"seed {episode.seed}: reward {format_score(episode.reward)}, length {episode.length}{capped}"


def _episode_log(folder: Path | None, task: TaskId) -> Any:
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            (path := folder / f"{env_file_name(task.env_id)}_mon_log").open("a").close()
            return open_episode_log(path)
    except OSError as error:
        raise UsageError(f"Cannot write to {error.filename}: {error.strerror}.") from None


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
    played, logs = [], arguments.log_dir and arguments.log_dir.absolute()
    with _stage(arguments, "eval", "human" if arguments.render else None) as (model, game, task):
        log = _episode_log(logs, task)
        for episode in _episodes(arguments, model, game):
            played.append((episode, getattr(game.env.first, "changes", 0) if task.scenario.parameters else 0))
            console.say(_line(episode))
            if log:
                log.info(f"{task}, {_line(episode)}")
    summary: dict[str, Any] = {"env": task.env_id, "task": str(task), "env_kwargs": task.kwargs, "seed": arguments.seed}
    summary |= summarise([episode for episode, _ in played])
    mean, deviation, iqm = (format_score(summary[f"{name}_reward"]) for name in ("mean", "std", "iqm"))
    spread = "" if mean == "-inf" else f", standard deviation {deviation}"
    console.say(f"{task}: mean reward {mean}{spread}, interquartile mean {iqm} over {arguments.num_episodes} episodes")
    if task.scenario.parameters:
        report = scenario_summary(task.env_id, task.scenario, played) | {"task": str(task)}
        console.say(f"Summary: {write_summary(report, arguments.results_dir)}")
        summary |= report
    return summary


def evaluate(arguments: argparse.Namespace) -> None:
    console = Console(quiet=arguments.json)
    if arguments.render and arguments.render.lower() not in BOOLEANS:  # `--render model.dat`
        if arguments.model:
            raise UsageError(f"--render takes true or false, not {arguments.render!r}.")
        arguments.model, arguments.render = arguments.render, "true"
    arguments.render = bool(arguments.render) and BOOLEANS[arguments.render.lower()]
    if arguments.render:
        _prepare_drawing(in_window=True)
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
        print(json.dumps(summary, default=repr))


def _prepare_drawing(in_window: bool) -> None:
    """Before the environment is made, since pygame and MuJoCo read these as they load."""
    headless = sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    if in_window and headless and "SDL_VIDEODRIVER" not in os.environ:
        raise UsageError("There is no display to open a window on. Record instead, with play --video out.mp4.")
    if not in_window:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        if headless and (library := next(filter(ctypes.util.find_library, ("EGL", "OSMesa")), None)):
            os.environ.setdefault("MUJOCO_GL", library.lower())
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")


def play(arguments: argparse.Namespace) -> None:
    console, destination = Console(), arguments.video and arguments.video.absolute()
    if destination:
        video.check_destination(destination)
    _prepare_drawing(in_window=not destination)
    with contextlib.ExitStack() as stack:
        model, game, task = stack.enter_context(_stage(arguments, "play", "rgb_array" if destination else "human"))
        if destination:
            rate = getattr(game.env.first, "metadata", {}).get("render_fps") or 30
            add = stack.enter_context(video.recording(destination, rate))
            game.on_frame = lambda: add(_render(game, task.env_id))
        for episode in _episodes(arguments, model, game):
            console.say(f"{task}, {_line(episode)}")
    if destination:
        console.say(f"Video: {arguments.video}")


def _render(game: Game, env_id: str) -> object:
    try:
        return game.env.render()
    except (NotImplementedError, AttributeError):
        raise UsageError(f"{env_id} cannot be drawn. Give it a render() that returns an [H, W, 3] image.") from None
    except Exception as error:
        hint = " Without a display, MuJoCo needs EGL or OSMesa (libegl1 or libosmesa6)." * ("mujoco" in sys.modules)
        raise UsageError(f"{env_id} could not be drawn: {one_line(error)}.{hint}") from None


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
