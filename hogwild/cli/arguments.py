"""The command line's grammar."""

import argparse
import functools
import re
import shlex
from importlib import metadata
from typing import Any, NoReturn

from hogwild.config import loading
from hogwild.config.algorithms import FOR_ANY_TASK
from hogwild.config.flags import FLAGS, USAGES
from hogwild.config.schema import KEYS, Layer
from hogwild.config.values import parse_env_kwargs, parse_value, read_typed
from hogwild.errors import UsageError, refusing, suggestion
from hogwild.paths import user_path

MODEL_COMMANDS = {
    "eval": "Score a model over greedy episodes.",
    "play": "Watch a model in a window, or record it.",
    "export": "Write a model as one ONNX graph, C header, NumPy module or FMU.",
    "report": "Write one page for a reviewer: scores, limits, worst cases, and the effect of faults.",
}
ASSIGNMENT = re.compile(r"[A-Za-z_][^=/\s]*=")


EXAMPLES = {
    "train": """\
  hogwild --env my_env.py:MyEnv --max-seconds 60       train on your own environment
  hogwild --env ID --stop-when-solved                  train on a Gymnasium id until it is solved
  hogwild --env ID --algo ppo --timesteps 500k agent.lr=3e-4
  hogwild --resume runs/latest --timesteps 1M          go on with the last run
  hogwild --env ID --timesteps 50k --multirun seed=1,2,3""",
    "benchmark": "  hogwild benchmark --env ID --algos a3c,ppo --seeds 1,2,3 --timesteps 100k\n"
    "  hogwild benchmark --envs A B --seeds 1,2,3,4,5 --variant base --variant 'slow agent.lr=1e-4'",
    "eval": "  hogwild eval runs/latest --num-episodes 20 --json\n  hogwild eval --env ID",
    "play": "  hogwild play runs/latest\n  hogwild play runs/latest --env my_env.py:MyEnv --video out.mp4",
    "export": "  hogwild export runs/latest --onnx policy.onnx\n  hogwild export runs/latest --c policy.h",
    "report": "  hogwild report runs/latest --env my_env.py:MyEnv --baseline my_env.py:Pid --out report.html",
    "plot": "  hogwild plot runs/latest\n  hogwild plot runs/first runs/second --out curves.png",
    "tune": "  hogwild tune --env ID --trials 20 --timesteps 200k --outdir results/tune",
}


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str, usage: str | None = None) -> None:
        program = f"hogwild {command}".removesuffix(" train")
        examples = f"examples:\n{EXAMPLES[command]}"
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(program, usage, description, examples, formatter_class=formatter, allow_abbrev=False)
        self.flags = self._option_string_actions
        self._negative_number_matcher = re.compile(r"-\.?\d")  # or argparse would take -1e3 and -1,0 for flags

    def option(self, usage: str, meaning: str, kind: Any = str, default: Any = None, **options: Any) -> None:
        """`usage` is the flag and the name of its value. With no such name, it is a switch."""
        flag, _, value = usage.partition(" ")
        options |= {"metavar": value, "type": kind, "default": default} if value else {"action": "store_true"}
        self.add_argument(flag, help=meaning + f". Default: {default}" * (default is not None), **options)

    def error(self, message: str) -> NoReturn:
        unknown = re.match(r"unrecognized arguments: (--[\w-]+)", message)
        hint = suggestion(unknown[1], self.flags) if unknown else ""
        raise UsageError(f"{message}.{hint or f' See {self.prog} --help.'}")


def _help(key: str) -> str:
    text = KEYS[key].meaning.replace("`", "")
    choices = KEYS[key].choices
    default = KEYS[key].default
    text += f": {', '.join(choices)}" * bool(choices)
    if default:
        text += f". Default: {' '.join(map(str, default)) if isinstance(default, list) else default}"
    return f"{text} [{key}]"


def _add_flag(parser: Any, name: str, destination: str | None = None) -> None:
    declared = KEYS[key := FLAGS[name]]
    value = next(usage for usage in USAGES if USAGES[usage] == key).partition(" ")[2] or name.rpartition("-")[2].upper()
    options: dict[str, Any] = {"metavar": value.strip("[]")}
    if declared.type is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif declared.type == list[str]:
        options["action"] = "append"
    elif key.endswith("kwargs"):
        options = {"nargs": "+", "action": "extend", "metavar": "K=V"}
    elif isinstance(declared.default, list):
        options["nargs"] = "+"
    elif value.startswith("["):
        options |= {"nargs": "?", "const": "auto"}
    parser.add_argument(f"--{name}", dest=destination or key, default=None, help=_help(key), **options)


def _with_settings(parser: Parser) -> Parser:
    parser.option("--config FILE", "Read settings from a YAML file")
    parser.option("--config-name PRESET", "Use a packaged preset")
    group = functools.cache(parser.add_argument_group)
    for name, key in FLAGS.items():
        _add_flag(group(key.rpartition(".")[0] or "run"), name)
    return parser


def training_parser() -> Parser:
    parser = Parser(
        "train",
        "Train a policy. Any setting can be given as key=value; a flag is a short name for a key.\n"
        "The presets of an algorithm and an environment change some of the defaults shown here.",
        "hogwild [--env ID] [options] [key=value ...]\n"
        "       hogwild {eval,play,report,export,plot,tune,benchmark} --help",
    )
    parser.add_argument("--version", action="version", version=_version())
    parser.option("--resume RUN_DIR", "Go on with a run", nargs="?", const=True)
    parser.option("--multirun", "Run every combination of key=a,b,c lists")
    return _with_settings(parser)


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
        "Compare algorithms or variants over seeds and tasks. Training flags pass through.",
        "hogwild benchmark (--env ID | --envs ID ...) [options] [key=value ...]",
    )
    parser.option("--outdir DIR", "Where the runs and the report go", default="results/benchmark")
    parser.option("--envs ID", "Several tasks, in place of --env", nargs="+", action="extend")
    parser.option("--variant TEXT", "A name, then any key=value settings. Repeat it for each", action="append")
    parser.option("--algos A,B", f"Default: {','.join(FOR_ANY_TASK)} and any --trainers", _commas)
    parser.option("--seeds 1,2", "Default: 1,2,3", _commas)
    parser.option("--eval-episodes N", "Greedy episodes a checkpoint. Default: 5", count)
    parser.option("--trainers FILE", "A YAML file of external trainers", user_path)
    parser.option("--skip-train", "Only write the report again")
    return _with_settings(parser)


def plot_parser() -> Parser:
    parser = Parser("plot", "Draw one page of curves for runs, finished or live.")
    parser.option("runs RUN", "Run folders, or folders of them. Default: runs/latest", nargs="*")
    parser.option("--out FILE", "A .png, .svg, .pdf or .csv. Default: curves.png, in the folder if one is named")
    parser.option("--metric A,B", "Show these, in place of the usual ones", _commas, action="extend")
    return parser


def tune_parser() -> Parser:
    parser = Parser(
        "tune",
        "Search for better settings, and confirm them on fresh seeds. The budget is for each trial.\n"
        "Training flags pass through as the defaults to beat. Repeat the command to resume.",
        "hogwild tune --env ID (--timesteps N | --max-seconds S) [options] [key=value ...]",
    )
    parser.option("--outdir DIR", "Where the study goes", user_path, "results/tune")
    parser.option("--trials N", "Trials in all", count, 20)
    parser.option("--space FILE", "A YAML file of the settings to search", user_path)
    parser.option("--confirm-seeds N", "Fresh runs of each finalist", count, 3)
    return _with_settings(parser)


def _version() -> str:
    try:
        return f"hogwild {metadata.version('hogwild')}"
    except metadata.PackageNotFoundError:
        return "hogwild (not installed)"


def model_parser(command: str) -> Parser:
    """What it gives has the names of `PlayRequest`'s fields."""
    parser = Parser(command, MODEL_COMMANDS[command])
    parser.option("model MODEL", "A .dat file or a run folder; by default, --env's published model", nargs="?")
    names = "env env-kwargs wrapper encoder cell load-model-dir"
    names += " opponent scenario notify limit smooth vary" * (command != "export") + " model hidden-size" * (
        command == "eval"
    )
    for name in filter(FLAGS.get, names.split()):  # an extension's may not be installed
        _add_flag(parser, name, {"wrapper": "wrappers", "model": "model_kind"}.get(name, name.replace("-", "_")))
    if command == "export":
        parser.option("--onnx FILE", "Write an ONNX graph", user_path)
        parser.option("--c FILE", "Write a C99 header that needs only math.h", user_path)
        parser.option("--numpy FILE", "Write a module that needs only NumPy", user_path)
        parser.option("--fmu FILE", "Write an FMI 2 co-simulation FMU", user_path)
        parser.option("--int8", "Store the header's weights as bytes, and score that")
        parser.option("--policy NAME", "Which policy of a multi-agent model")
        return parser
    parser.option("--baseline RULE", "Compare with `random`, FILE.py:RULE or another model")
    parser.option("--sample", "Draw actions as in training, and not greedily")
    parser.option("--fallback RULE", "This rule acts where the policy is out of its range")
    parser.option("--num-episodes N", "How many to play", count, 1 if command == "play" else 100)
    parser.option("--seed SEED", "Episode i is reset with seed + i", count, 42)
    parser.option("--max-episode-length FRAMES", "Cut episodes at this length", count)
    if command == "eval":
        parser.option("--json", "Print one JSON object")
        parser.option("--results-dir DIR", "For scenarios and --vary", user_path, "results")
        parser.option("--render BOOL", "Show the episodes in a window", nargs="?", const="true")
        parser.option("--gpu-id ID", "Play on this GPU; -1 is the CPU", int, -1)
        parser.option("--log-dir DIR", "Log each episode to DIR/<env>_mon_log")
        parser.set_defaults(scenario=None)
    elif command == "report":
        parser.option("--out FILE", "The page to write", user_path, "report.html")
    else:
        parser.option("--video FILE", "Record to .mp4 or .gif, without a window", user_path)
        parser.option("--trace FILE", "Draw an episode against time, or write .csv", user_path)
    return parser


def split_assignments(parser: Parser, words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Take out the key=value settings, which a flag with several values would otherwise swallow."""
    rest: list[str] = []
    assignments = []
    flag = None
    values = 0
    for word in words:
        if word.startswith("--"):
            flag = parser.flags.get(word)
            values = 0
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
    layers = loading.named_layers(arguments.config_name, arguments.config)
    for key, value in vars(arguments).items():
        if key not in KEYS or value is None:
            continue
        if key.endswith("kwargs"):
            value = parse_env_kwargs(value)
        elif isinstance(value, list) and KEYS[key].type != list[str]:
            value = parse_value(key, " ".join(value))
        elif isinstance(value, str) and not ("," in value and getattr(arguments, "multirun", False)):
            value = parse_value(key, value)
        layers.append({key: value})
    if isinstance(getattr(arguments, "resume", None), str):
        layers.append({"run_dir": arguments.resume})
    return loading.override(*layers)


def parse(parser: Parser, words: list[str]) -> tuple[argparse.Namespace, Layer, list[tuple[str, str]]]:
    """The parsed flags, the settings that they give, and the key=value items."""
    words, assignments = split_assignments(parser, words)
    parsed = parser.parse_args(words)
    return parsed, flag_layer(parsed), assignments


def with_assignments(flags: Layer, assignments: list[tuple[str, str]]) -> Layer:
    layers = (loading.flatten({key: parse_value(loading.spelling(key), text)}) for key, text in assignments)
    return loading.override(flags, *layers)


def read_variants(texts: list[str]) -> dict[str, Layer]:
    """Each is a name, and then settings or flags as a training command takes them."""
    variants = {}
    for text in texts:
        with refusing(f"Cannot read --variant {text!r}", ValueError):
            name, *words = shlex.split(text)
        if "=" in name or name.startswith("--") or name in variants:
            raise UsageError(f"Begin each --variant with a name of its own, as in 'slow agent.lr=1e-4', not {text!r}.")
        variants[name] = with_assignments(*parse(_with_settings(Parser("benchmark", "")), words)[1:])
    return variants
