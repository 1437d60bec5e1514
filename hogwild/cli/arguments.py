"""The command line's grammar."""

import argparse
import re
import sys
from importlib import metadata
from typing import Any, NoReturn

from hogwild.config import loading
from hogwild.config.algorithms import FOR_ANY_TASK
from hogwild.config.flags import FLAGS, GROUPS
from hogwild.config.schema import KEYS, Config, Layer
from hogwild.config.values import parse_env_kwargs, parse_value, read_typed
from hogwild.errors import UsageError, suggestion
from hogwild.paths import user_path

MODEL_COMMANDS = {
    "eval": "Score a model over greedy episodes.",
    "play": "Watch a model in a window, or record it.",
    "export": "Write a model as one ONNX graph, C header, NumPy module or FMU.",
    "report": "Write one page for a reviewer: scores, limits, worst cases, and the effect of faults.",
}
ASSIGNMENT = re.compile(r"[A-Za-z_][^=/\s]*=")


NEGATIVE = re.compile(r"-\.?\d")
EXAMPLES = {
    "train": """\
  hogwild --env my_env.py:MyEnv --max-seconds 60       train on your own environment
  hogwild --env ID --stop-when-solved                  train on a Gymnasium id until it is solved
  hogwild --env ID --algo ppo --timesteps 500k agent.lr=3e-4
  hogwild --resume runs/latest --timesteps 1M          go on with the last run
  hogwild --env ID --timesteps 50k --multirun seed=1,2,3""",
    "benchmark": "  hogwild benchmark --env ID --algos a3c,ppo --seeds 1,2,3 --timesteps 100k",
    "eval": "  hogwild eval runs/latest --num-episodes 20 --json\n  hogwild eval --env ID",
    "play": "  hogwild play runs/latest\n  hogwild play runs/latest --env my_env.py:MyEnv --video out.mp4",
    "export": "  hogwild export runs/latest --onnx policy.onnx\n  hogwild export runs/latest --c policy.h",
    "report": "  hogwild report runs/latest --env my_env.py:MyEnv --baseline my_env.py:Pid --out report.html",
    "plot": "  hogwild plot runs/latest\n  hogwild plot runs/first runs/second --out curves.png",
    "tune": "  hogwild tune --env ID --trials 20 --timesteps 200k --outdir results/tune",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str | None = None, **options: Any) -> None:
        self.flags: dict[str, argparse.Action] = {}
        if command:
            options.setdefault("epilog", f"examples:\n{EXAMPLES[command]}")
        super().__init__(allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def add_argument(self, *names: str, group: Any = None, **options: Any) -> argparse.Action:
        action = (group.add_argument if group else super().add_argument)(*names, **options)
        self.flags |= dict.fromkeys(action.option_strings, action)
        return action

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """argparse takes -1e3 and -1,0 for flags, unless they are joined to theirs or start with a space."""
        words: list[str] = []
        for word in sys.argv[1:] if args is None else args:
            flag = self.flags.get(words[-1]) if words else None
            if NEGATIVE.match(word) and flag and flag.nargs is None:
                words[-1] += f"={word}"
            else:
                words.append(f" {word}" if NEGATIVE.match(word) else word)
        return super().parse_known_args(words, namespace)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        hint = suggestion(unknown[1], self.flags) if unknown else ""
        raise UsageError(f"{message}.{hint or f' See {self.prog} --help.'}")


def _help(key: str) -> str:
    text, rule, default = KEYS[key].metadata["meaning"].replace("`", ""), KEYS[key].metadata["rule"], Config().get(key)
    if rule and rule.choices:
        text += f": {', '.join(rule.choices)}"
    if default not in (None, False, {}, []):
        text += f". Default: {' '.join(map(str, default)) if isinstance(default, list) else default}"
    return f"{text} [{key}]"


def _add_flag(parser: Parser, name: str, group: Any = None) -> None:
    key, options = FLAGS[name].key, dict(FLAGS[name].options)
    if options.pop("negatable", False):
        options["action"] = argparse.BooleanOptionalAction
    elif options.get("action") != "store_const":
        options.setdefault("metavar", name.rpartition("-")[2].upper())
    parser.add_argument(f"--{name}", group=group, dest=key, default=None, help=_help(key), **options)


def training_parser() -> Parser:
    parser = Parser(
        "train",
        prog="hogwild",
        usage="hogwild [--env ID] [options] [key=value ...]\n       hogwild "
        "{eval,play,report,export,plot,tune,benchmark} --help",
        description="Train a policy. Any setting can be given as key=value; a flag is a short name for a key.\n"
        "The presets of an algorithm and an environment change some of the defaults shown here.",
    )
    parser.add_argument("--version", action="version", version=_version())
    parser.add_argument("--resume", nargs="?", const=True, metavar="RUN_DIR", help="Go on with a run")
    parser.add_argument("--multirun", action="store_true", help="Run every combination of key=a,b,c lists")
    _add_settings(parser)
    return parser


def _add_settings(parser: Parser) -> None:
    parser.add_argument("--config", metavar="FILE", help="Read settings from a YAML file")
    parser.add_argument("--config-name", metavar="PRESET", help="Use a packaged preset")
    for title, names in GROUPS.items():
        group = parser.add_argument_group(title)
        for name in names:
            _add_flag(parser, name, group)


def count(text: str) -> int:
    try:
        value = read_typed("N", text, int)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error).removeprefix("N=").rstrip(".")) from None
    if type(value) is not int:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return value


def _commas(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def benchmark_parser() -> Parser:
    parser = Parser(
        "benchmark",
        prog="hogwild benchmark",
        usage="hogwild benchmark --env ID [options] [key=value ...]",
        description="Train several algorithms and seeds on one task, and report. Training flags pass through.",
    )
    parser.add_argument("--outdir", default="results/benchmark", metavar="DIR", help="Default: results/benchmark")
    parser.add_argument(
        "--algos", type=_commas, metavar="A,B", help=f"Default: {','.join(FOR_ANY_TASK)} and any --trainers"
    )
    parser.add_argument("--seeds", type=_commas, metavar="1,2", help="Default: 1,2,3")
    parser.add_argument("--eval-episodes", type=count, metavar="N", help="Greedy episodes a checkpoint. Default: 5")
    parser.add_argument("--trainers", type=user_path, metavar="FILE", help="A YAML file of external trainers")
    parser.add_argument("--skip-train", action="store_true", help="Only write the report again")
    _add_settings(parser)
    parser.set_defaults(resume=None)
    return parser


def plot_parser() -> Parser:
    parser = Parser("plot", prog="hogwild plot", description="Draw one page of curves for runs, finished or live.")
    parser.add_argument(
        "runs", nargs="*", type=user_path, metavar="RUN", help="Run folders, or folders of them. Default: runs/latest"
    )
    parser.add_argument(
        "--out",
        type=user_path,
        metavar="FILE",
        help="A .png, .svg or .pdf. Default: curves.png, in the folder if one is named",
    )
    return parser


def tune_parser() -> Parser:
    parser = Parser(
        "tune",
        prog="hogwild tune",
        usage="hogwild tune --env ID (--timesteps N | --max-seconds S) [options] [key=value ...]",
        description="Search for better settings, and confirm them on fresh seeds. The budget is for each trial.\n"
        "Training flags pass through as the defaults to beat. Repeat the command to resume.",
    )
    parser.add_argument("--outdir", type=user_path, default="results/tune", metavar="DIR", help="Default: results/tune")
    parser.add_argument("--trials", type=count, default=20, metavar="N", help="Trials in all. Default: 20")
    parser.add_argument("--space", type=user_path, metavar="FILE", help="A YAML file of the settings to search")
    parser.add_argument(
        "--confirm-seeds", type=count, default=3, metavar="N", help="Fresh runs of each finalist. Default: 3"
    )
    _add_settings(parser)
    parser.set_defaults(resume=None)
    return parser


def _version() -> str:
    try:
        return f"hogwild {metadata.version('hogwild')}"
    except metadata.PackageNotFoundError:
        return "hogwild (not installed)"


def model_parser(command: str) -> Parser:
    parser = Parser(command, prog=f"hogwild {command}", description=MODEL_COMMANDS[command])
    parser.add_argument("model", nargs="?", help="A .dat file or a run folder; by default, --env's published model")
    for name in ("env", "env-kwargs", "wrapper", "encoder", "cell", "load-model-dir"):
        _add_flag(parser, name)
    if command == "export":
        parser.add_argument("--onnx", type=user_path, metavar="FILE", help="Write an ONNX graph")
        parser.add_argument("--c", type=user_path, metavar="FILE", help="Write a C99 header that needs only math.h")
        parser.add_argument("--numpy", type=user_path, metavar="FILE", help="Write a module that needs only NumPy")
        parser.add_argument("--fmu", type=user_path, metavar="FILE", help="Write an FMI 2 co-simulation FMU")
        parser.add_argument("--int8", action="store_true", help="Store the header's weights as bytes, and score that")
        parser.add_argument("--policy", help="Which policy of a multi-agent model")
        return parser
    for name in ("opponent", "scenario", "notify", "limit", "smooth", "vary"):
        if name in FLAGS:  # or else its extension is not installed
            _add_flag(parser, name)
    parser.add_argument("--baseline", metavar="RULE", help="Compare with `random`, FILE.py:RULE or another model")
    parser.add_argument("--sample", action="store_true", help="Draw actions as in training, and not greedily")
    parser.add_argument("--fallback", metavar="RULE", help="This rule acts where the policy is out of its range")
    episodes = 1 if command == "play" else 100
    parser.add_argument("--num-episodes", type=count, default=episodes, metavar="N", help=f"Default: {episodes}")
    parser.add_argument("--seed", type=count, default=42, help="Episode i is reset with seed + i. Default: 42")
    parser.add_argument("--max-episode-length", type=count, metavar="FRAMES", help="Cut episodes at this length")
    if command == "eval":
        parser.add_argument("--json", action="store_true", help="Print one JSON object")
        parser.add_argument(
            "--results-dir", type=user_path, default="results", help="For scenarios and --vary. Default: results"
        )
        parser.add_argument("--render", nargs="?", const="true", metavar="BOOL", help="Show the episodes in a window")
        parser.add_argument("--gpu-id", type=int, default=-1, metavar="ID", help="Play on this GPU. Default: the CPU")
        parser.add_argument("--log-dir", type=user_path, metavar="DIR", help="Log each episode to DIR/<env>_mon_log")
        for name in ("model", "hidden-size"):
            _add_flag(parser, name)
    elif command == "report":
        parser.add_argument("--out", type=user_path, default="report.html", metavar="FILE", help="Default: report.html")
    else:
        parser.add_argument("--video", type=user_path, metavar="FILE", help="Record to .mp4 or .gif, without a window")
        parser.add_argument(
            "--trace", type=user_path, metavar="FILE", help="Draw an episode against time, or write .csv"
        )
    return parser


def split_assignments(parser: Parser, words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Take out the key=value settings, which a flag with several values would otherwise swallow."""
    rest: list[str] = []
    assignments = []
    flag, values = None, 0
    for word in words:
        if word.startswith("--"):
            flag, values = parser.flags.get(word), 0
        elif ASSIGNMENT.match(word):
            key, _, text = word.partition("=")
            is_setting = key in KEYS or ("." in key and key.partition(".")[0] in loading.SECTIONS)
            if flag and flag.dest.endswith("kwargs"):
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


def flag_layer(arguments: argparse.Namespace) -> Layer:
    """The settings from --config-name, --config and the flags, in that order."""
    layers = [loading.read_file(loading.preset_path(arguments.config_name))] if arguments.config_name else []
    if arguments.config:
        layers.append(loading.read_file(user_path(arguments.config)))
    for key, value in vars(arguments).items():
        if key not in KEYS or value is None:
            continue
        if key.endswith("kwargs"):
            value = parse_env_kwargs(value)
        elif KEYS[key].type == list[str]:
            pass
        elif isinstance(value, list):
            value = parse_value(key, " ".join(value))
        elif isinstance(value, str) and not ("," in value and getattr(arguments, "multirun", False)):
            value = parse_value(key, value)
        layers.append({key: value})
    if isinstance(arguments.resume, str):
        layers.append({"run_dir": arguments.resume})
    return loading.override(*layers)


def parse(parser: Parser, words: list[str]) -> tuple[argparse.Namespace, Layer, list[tuple[str, str]]]:
    """The parsed flags, the settings that they give, and the key=value items."""
    words, assignments = split_assignments(parser, words)
    parsed = parser.parse_args(words)
    return parsed, flag_layer(parsed), assignments


def assignment_layer(assignments: list[tuple[str, str]]) -> Layer:
    layers = (loading.flatten({key: parse_value(loading.spelling(key), text)}) for key, text in assignments)
    return loading.combine(*layers)
