"""--multirun: one run for each combination of the listed values."""

import itertools
import math
import traceback
from collections.abc import Iterator
from pathlib import Path

from hogwild.cli.arguments import with_assignments
from hogwild.config import loading
from hogwild.config.schema import KEYS, Layer
from hogwild.config.values import split_sweep
from hogwild.errors import UsageError
from hogwild.paths import safe_name
from hogwild.reporting.console import Console
from hogwild.reporting.outcome import publish
from hogwild.reporting.tables import plain_table
from hogwild.runtime.launch import last_words
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.settings import shared_by_algorithms
from hogwild.runtime.signals import catching_signals
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.trainer import execute

MAX_MEMBERS = 1000


def _members(flags: Layer, assignments: list[tuple[str, str]]) -> list[tuple[str, Layer]]:
    # A flag is a short name for a key, so --seed 1,2 lists values too.
    is_text = {key for key, item in KEYS.items() if item.type in (str, str | None) and not item.choices}
    listed = [
        (key, value) for key, value in flags.items() if key not in is_text and isinstance(value, str) and "," in value
    ]
    lists = {key: split_sweep(text) for key, text in (*listed, *assignments)}
    if len(lists.get("run_dir", [""])) > 1:
        raise UsageError("run_dir is the folder of the whole sweep, and cannot list several values.")
    count = math.prod(map(len, lists.values()))
    if count > MAX_MEMBERS:
        raise UsageError(f"This sweep has {count:,} runs, and the limit is {MAX_MEMBERS:,}.")
    members = []
    for values in itertools.product(*lists.values()):
        chosen = list(zip(lists, values, strict=True))
        label = " ".join(f"{key}={value}" for key, value in chosen if len(lists[key]) > 1)
        layer = with_assignments(flags, chosen)
        members.append((label, shared_by_algorithms(layer) if "algo" in lists else layer))
    return members


def _folders(folder: Path, members: list[tuple[str, Layer]]) -> list[Path]:
    """A member that has run before keeps its folder, however the lists have changed since."""
    earlier = {path.parent: loading.read_file(path) for path in sorted(folder.glob("[0-9]*_*/config.yaml"))}
    layers = [layer for _, layer in members]
    numbers = itertools.count(len(list(folder.glob("[0-9]*_*"))) + 1)
    # Only what tells runs apart counts, so that all of them may be given a longer budget.
    varied = {
        key
        for key in KEYS.keys() & {key for layer in layers for key in layer}
        if any(len({repr(layer.get(key)) for layer in group}) > 1 for group in (layers, earlier.values()))
    }
    paths = []
    for label, layer in members:
        name = safe_name(label.replace("=", "-"))
        by_name = (path for path in earlier if label and path.name.partition("_")[2] == name)
        by_settings = (path for path, saved in earlier.items() if all(_has(saved, key, layer[key]) for key in varied))
        path = next(itertools.chain(by_name, by_settings), None)
        paths.append(path or folder / f"{next(numbers):0{len(str(len(members)))}}_{name}")
        earlier.pop(paths[-1], None)
    return paths


def _has(saved: Layer, key: str, value: object) -> bool:
    return str(saved.get(key)).lower() == str(value).lower() or saved.get(key) == value


Outcomes = Iterator[tuple[int, Result | None]]


def _run_here(members: list[tuple[str, Layer]], resume: bool, console: Console) -> Outcomes:
    for index, (label, layer) in enumerate(members):
        console.say(f"Run {index + 1} of {len(members)}: {label}")
        result = None
        try:
            result = execute(Request(layer), resume)
        except UsageError as error:
            console.error(str(error))
        except Exception:
            console.error(traceback.format_exc().rstrip())
        yield index, result
        if result and result.signal:
            return


def _run_on_cluster(address: str, members: list[tuple[str, Layer]], resume: bool, console: Console) -> Outcomes:
    from hogwild.cluster.spread import spread

    runs = [(loading.expanded(layer), Path(layer["run_dir"])) for _, layer in members]
    for _, path in runs:
        if RunFolder(path).has_run and not resume:
            raise UsageError(f"{path} already holds a run. Use --resume to go on.")
    with catching_signals() as signals:
        for index, code in spread(address, runs, signals):
            layer, path = runs[index]
            if code:
                console.error(f"{members[index][0]}: {last_words(path)}")
            elif best := RunFolder(path).load_best():
                best.config = loading.build(loading.read_file(path / "config.yaml"))  # which names our own files
                publish(best, loading.build(layer), console)
            yield index, RunFolder(path).read_summary() if code in (0, 1) else None
    if signals:
        raise SystemExit(128 + signals[0])


def sweep(flags: Layer, assignments: list[tuple[str, str]], resume: bool) -> int:
    """Returns 0 if every member ended well, 1 if one failed, or the status of a stop signal."""
    console = Console()
    members = _members(flags, assignments)
    first, *others = (layer for _, layer in members)
    common = loading.build({key: value for key, value in first.items() if all(own[key] == value for own in others)})
    if not first.keys() & {"scenario.name", "training.load", "env.id"}:
        _ = common.env_id  # refuses a sweep with no environment
    folder = Path(common.run_dir) if common.run_dir else RunFolder.new(common.env.id or "sweep", "sweep").path
    rows = []
    for (label, layer), path in zip(members, _folders(folder, members), strict=True):
        layer["run_dir"] = str(path)
        rows.append([" ".join(label.split()) or "-", "not run", *"---", str(path)])
    address = common.cluster.address
    exit_code = 0
    outcomes = _run_on_cluster(address, members, resume, console) if address else _run_here(members, resume, console)
    for index, result in outcomes:
        rows[index][1] = "failed"
        if result:
            if not result.exit_code:
                RunFolder(result.run_dir).discard_replay()
            rows[index][1:5] = [result.status, f"{result.steps:,}", f"{result.seconds:.1f}", result.score_words]
        exit_code = max(exit_code, result.exit_code if result else 1)
    console.say("\n" + plain_table([["run", "status", "steps", "seconds", "reward", "folder"], *rows]))
    return exit_code
