"""The command line's grammar."""

import argparse
import re
from importlib import metadata
from pathlib import Path
from typing import Any, NoReturn

from hogwild import settings
from hogwild.config import KEYS
from hogwild.errors import UsageError, suggestion
from hogwild.flags import FLAGS
from hogwild.settings import Layer

MODEL_COMMANDS = {
    "eval": "Score a model over greedy episodes.",
    "play": "Watch a model in a window, or record it.",
    "export": "Write a model as one ONNX graph.",
}
ASSIGNMENT = re.compile(r"[A-Za-z_][^=/\s]*=")


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # argparse takes -1e3 and -1,0 for flags.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        hint = suggestion(unknown[1], self._option_string_actions) if unknown else ""
        raise UsageError(f"{message}.{hint or f' See {self.prog} --help.'}")


def _add_flag(parser: argparse.ArgumentParser, name: str) -> None:
    key, options = FLAGS[name].key, dict(FLAGS[name].options)
    if options.pop("negatable", False):
        options["action"] = argparse.BooleanOptionalAction
    elif options.get("action") != "store_const":
        options.setdefault("metavar", name.rpartition("-")[2].upper())
    meaning = KEYS[key].metadata["meaning"].replace("`", "")
    parser.add_argument(f"--{name}", dest=key, default=None, help=f"{meaning} [{key}]", **options)


def training_parser() -> Parser:
    parser = Parser(
        prog="hogwild",
        usage="hogwild [--env ID] [options] [key=value ...]\n       hogwild {eval,play,export,benchmark} --help",
        description="Train a policy. Any setting can be given as key=value; a flag is a short name for a key.",
    )
    parser.add_argument("--version", action="version", version=_version())
    parser.add_argument("--resume", nargs="?", const=True, metavar="RUN_DIR", help="Go on with a run")
    parser.add_argument("--multirun", action="store_true", help="Run every combination of key=a,b,c lists")
    _add_settings(parser)
    return parser


def _add_settings(parser: Parser) -> None:
    parser.add_argument("--config", metavar="FILE", help="Read settings from a YAML file")
    parser.add_argument("--config-name", metavar="PRESET", help="Use a packaged preset")
    for name in FLAGS:
        _add_flag(parser, name)


def _commas(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def benchmark_parser() -> Parser:
    parser = Parser(
        prog="hogwild benchmark",
        usage="hogwild benchmark --env ID [options] [key=value ...]",
        description="Train several algorithms and seeds on one task, and report. Training flags pass through.",
    )
    parser.add_argument("--outdir", default="results/benchmark", metavar="DIR", help="Default: results/benchmark")
    parser.add_argument("--algos", type=_commas, metavar="A,B", help="Default: a3c,a2c,a2c_v2,ppo and any --trainers")
    parser.add_argument("--seeds", type=_commas, metavar="1,2", help="Default: 1,2,3")
    parser.add_argument("--eval-episodes", type=int, metavar="N", help="Greedy episodes a checkpoint. Default: 5")
    parser.add_argument("--trainers", type=Path, metavar="FILE", help="A YAML file of outside trainers")
    parser.add_argument("--skip-train", action="store_true", help="Only write the report again")
    _add_settings(parser)
    parser.set_defaults(resume=None)
    return parser


def _version() -> str:
    try:
        return f"hogwild {metadata.version('hogwild')}"
    except metadata.PackageNotFoundError:
        return "hogwild (not installed)"


def model_parser(command: str) -> Parser:
    parser = Parser(prog=f"hogwild {command}", description=MODEL_COMMANDS[command])
    parser.add_argument("model", nargs="?", help="A .dat file or a run folder; by default, --env's published model")
    for name in ("env", "env-kwargs", "load-model-dir"):
        _add_flag(parser, name)
    if command == "export":
        parser.add_argument("--onnx", type=Path, required=True, metavar="FILE", help="The file to write")
        parser.add_argument("--policy", help="Which policy of a multi-agent model")
        return parser
    for name in ("scenario", "notify"):
        _add_flag(parser, name)
    episodes = 100 if command == "eval" else 1
    parser.add_argument("--num-episodes", type=int, default=episodes, metavar="N", help=f"Default: {episodes}")
    parser.add_argument("--seed", type=int, default=42, help="Episode i is reset with seed + i. Default: 42")
    parser.add_argument("--max-episode-length", type=int, metavar="FRAMES", help="Cut episodes at this length")
    if command == "eval":
        parser.add_argument("--json", action="store_true", help="Print one JSON object")
        parser.add_argument("--results-dir", type=Path, default="results", help="For scenarios. Default: results")
    else:
        parser.add_argument("--video", type=Path, metavar="FILE", help="Record to .mp4 or .gif, without a window")
    return parser


def split_assignments(parser: Parser, words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Take out the key=value settings, which a flag with several values would otherwise swallow."""
    rest: list[str] = []
    assignments = []
    flag, values = None, 0
    for word in words:
        if word.startswith("--"):
            flag, values = parser._option_string_actions.get(word), 0
        elif ASSIGNMENT.match(word):
            key, _, text = word.partition("=")
            is_setting = key in KEYS or ("." in key and key.partition(".")[0] in settings.SECTIONS)
            if flag and flag.dest == "env.kwargs":
                belongs_to_flag = not (values and is_setting)
            else:
                belongs_to_flag = bool(flag and flag.nargs is None and not values)
            if not belongs_to_flag:
                assignments.append((key, text))
                flag = None
                continue
        values += not word.startswith("--")
        rest.append(word)
    return rest, assignments


def parse_env_kwargs(words: list[str] | None) -> dict[str, Any]:
    kwargs = {}
    for word in words or []:
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise UsageError(f"--env-kwargs takes name=value items, not {word!r}.")
        kwargs[name] = None if text == "None" else settings.parse_value("", text)
    return kwargs


def flag_layer(arguments: argparse.Namespace) -> Layer:
    """The settings from --config-name, --config and the flags, in that order."""
    layers = [settings.read_file(settings.preset_path(arguments.config_name))] if arguments.config_name else []
    if arguments.config:
        layers.append(settings.read_file(Path(arguments.config).expanduser()))
    for key, value in vars(arguments).items():
        if key not in KEYS or value is None:
            continue
        if key == "env.kwargs":
            value = parse_env_kwargs(value)
        elif isinstance(value, list):
            value = [settings.parse_value(key, item) for word in value for item in word.split(",") if item]
        elif isinstance(value, str):
            value = settings.parse_value(key, value)
        layers.append({key: value})
    if isinstance(arguments.resume, str):
        layers.append({"run_dir": arguments.resume})
    return settings.combine(*layers)


def parse(parser: Parser, words: list[str]) -> tuple[argparse.Namespace, Layer, list[tuple[str, str]]]:
    """The parsed flags, the settings that they give, and the key=value items."""
    words, assignments = split_assignments(parser, words)
    parsed = parser.parse_args(words)
    return parsed, flag_layer(parsed), assignments


def assignment_layer(assignments: list[tuple[str, str]]) -> Layer:
    return settings.combine(*(settings.flatten({key: settings.parse_value(key, text)}) for key, text in assignments))
