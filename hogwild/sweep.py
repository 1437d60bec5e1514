"""--multirun: one run for each combination of the listed values."""

import itertools
import math
import traceback
from pathlib import Path

from hogwild import settings
from hogwild.arguments import assignment_layer
from hogwild.config import KEYS
from hogwild.console import Console
from hogwild.errors import UsageError
from hogwild.plan import Request
from hogwild.run import execute
from hogwild.run_folder import Result, RunFolder
from hogwild.settings import Layer
from hogwild.utils import safe_name

MAX_MEMBERS = 1000


def split_values(text: str) -> list[str]:
    """Split at commas outside brackets and quotes, so that [64,64],[128] is two values."""
    values, depth, quote = [""], 0, ""
    for character in text:
        if quote or (character in "'\"" and (depth or not values[-1])):
            quote = "" if character == quote else quote or character
        else:
            depth += (character in "[{") - (character in "]}")
        if character == "," and not depth and not quote:
            values.append("")
        else:
            values[-1] += character
    return values


def _members(flags: Layer, assignments: list[tuple[str, str]]) -> list[tuple[str, Layer]]:
    # A flag is a short name for a key, so --seed 1,2 lists values too.
    listed = [
        (key, value)
        for key, value in flags.items()
        if isinstance(value, str) and "," in value and (key == "algo" or KEYS[key].type not in (str, str | None))
    ]
    lists = {key: split_values(text) for key, text in (*listed, *assignments)}
    if len(lists.get("run_dir", [""])) > 1:
        raise UsageError("run_dir is the folder of the whole sweep, and cannot list several values.")
    if (count := math.prod(map(len, lists.values()))) > MAX_MEMBERS:
        raise UsageError(f"This sweep has {count:,} runs, and the limit is {MAX_MEMBERS:,}.")
    members = []
    for values in itertools.product(*lists.values()):
        chosen = list(zip(lists, values, strict=True))
        label = " ".join(f"{key}={value}" for key, value in chosen if len(lists[key]) > 1)
        members.append((label, settings.combine(flags, assignment_layer(chosen))))
    return members


def _run_member(layer: Layer, resume: bool, console: Console) -> Result | None:
    try:
        return execute(Request(layer), resume)
    except UsageError as error:
        console.error(str(error))
    except Exception:
        console.error(traceback.format_exc().rstrip())
    return None


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def sweep(flags: Layer, assignments: list[tuple[str, str]], resume: bool) -> int:
    """Returns 0 if every member ended well, 1 if one failed, or the status of a stop signal."""
    console, members = Console(), _members(flags, assignments)
    configs, problems = [], []
    for _, layer in members:
        try:
            configs.append(settings.build(layer))
        except UsageError as error:
            problems.append(error)
    if not configs:
        raise problems[0]
    first = configs[0]
    folder = Path(first.run_dir) if first.run_dir else RunFolder.new(first.env_id, "sweep").path
    rows, exit_code, stopped = [["run", "status", "steps", "seconds", "best reward", "folder"]], 0, False
    for number, (label, layer) in enumerate(members, 1):
        run_dir = folder / f"{number:0{len(str(len(members)))}}_{safe_name(label.replace('=', '-'))}"
        cells = ["not run" if stopped else "failed", "-", "-", "-"]
        if not stopped:
            console.say(f"Run {number} of {len(members)}: {label}")
            if result := _run_member(layer | {"run_dir": str(run_dir)}, resume, console):
                best = "-" if result.best_reward is None else f"{result.best_reward:.2f}"
                cells = [result.status, f"{result.steps:,}", f"{result.seconds:.1f}", best]
                stopped = bool(result.signal)
            exit_code = max(exit_code, result.exit_code if result else 1)
        rows.append([" ".join(label.split()) or "-", *cells, str(run_dir)])
    console.say("\n" + _table(rows))
    return exit_code
