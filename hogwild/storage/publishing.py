"""Publishes a run's best model in trained_models/, if it beats the one that is there for the same task."""

import fcntl
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hogwild.envs.checks.fingerprint import same_code
from hogwild.envs.spaces.fit import fits
from hogwild.envs.task_id import TaskId
from hogwild.paths import env_file_name, set_aside
from hogwild.storage import checkpoint, reading, score
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import own_path, statistics_path
from hogwild.storage.score import Evaluation, Outliers
from hogwild.utils import format_cut, format_score, write_atomically

SHIPPED = "shipped.txt"


@dataclass
class Rematch:
    """Fresh scores of a run's best model and the published one. `stored` says which two models those were."""

    stored: tuple[Evaluation, Evaluation]
    fresh: tuple[Evaluation, Evaluation]


class Publication(NamedTuple):
    path: Path
    reason_kept: str | None = None
    """Why the model at `path` was kept, if this one was not published."""
    moved_to: Path | None = None
    """Where the model that was at `path` went, if its score was of another task."""


def _is_shipped(path: Path) -> bool:
    listing = path.with_name(SHIPPED)
    return listing.is_file() and path.name in listing.read_text(errors="replace").splitlines()


def _incumbent(task: TaskId, path: Path) -> tuple[Path, Checkpoint | None]:
    """The file that this task's new model has to beat, and its model if that can be read."""
    own = own_path(path, task)
    if not own.exists():
        model = reading.load_if_sound(path)
        namesake = model and (other := TaskId.of(model.config)).file_stem == task.file_stem
        if not namesake or (other.env_id, other.variant) == (task.env_id, task.variant):
            return path, model
    return own, reading.load_if_sound(own)


def _comparable(model: Checkpoint, incumbent: Checkpoint) -> bool:
    one_encoder = model.config.network.encoder == incumbent.config.network.encoder
    unchanged = same_code(model.config.facts.fingerprint, incumbent.config.facts.fingerprint, encoder=one_encoder)
    same_variant = TaskId.of(model.config).variant == TaskId.of(incumbent.config).variant
    return same_variant and unchanged and fits(incumbent.specs, model.specs)


def both_outliers(model: Checkpoint, rival: Checkpoint) -> Outliers:
    return model.return_outliers.merge(rival.return_outliers)


def close_rival(model: Checkpoint, path: Path) -> Checkpoint | None:
    """The published model, if the stored scores cannot say which of the two is the better."""
    _, rival = _incumbent(TaskId.of(model.config), path)
    if not (rival and rival.evaluation and model.evaluation and _comparable(model, rival)):
        return None
    shapes = [
        [item.shape for one in both.policies.values() for item in one.weights.values()] for both in (model, rival)
    ]
    own_code = rival.config.network.own_code
    if own_code and (own_code != model.config.network.own_code or shapes[0] != shapes[1]):
        return None  # playing it would need code that this run was not given
    new, old = model.evaluation, rival.evaluation
    if any(rival.config.get(key) != model.config.get(key) for key in ("facts.fingerprint", "facts.zero_sum")):
        return rival
    # A confirmation's episodes played no part in choosing the model, so they do not flatter it.
    sound = min(new.episodes, old.episodes) >= score.SOUND_EPISODES
    sound &= score.compare(new, old, both_outliers(model, rival)).settled
    return None if sound or (new.solved and old.solved) else rival


def _reason_to_keep(model: Checkpoint, incumbent: Checkpoint | None, rematch: Rematch | None) -> str | None:
    if not (model.evaluation and incumbent and incumbent.evaluation):
        return "it has no score to compare with"
    new, old = model.evaluation, incumbent.evaluation
    replayed = rematch is not None and rematch.stored == (new, old)
    if rematch and replayed:
        new, old = rematch.fresh
    if score.displaces(new, old, both_outliers(model, incumbent)):
        return None
    return (
        f"it scored {format_score(old.mean)} over {old.episodes} {'new ' * replayed}episodes{format_cut(old.capped)}, "
        f"and this run's {format_score(new.mean)} over {new.episodes}{format_cut(new.capped)} is not clearly better"
    )


def _statistics_json(model: Checkpoint) -> bytes:
    policies = {
        name: {"count": moments.count, "mean": moments.mean.tolist(), "var": moments.var.tolist()}
        for name, moments in ((name, policy.observations) for name, policy in model.policies.items())
    }
    return json.dumps({"env": env_file_name(model.config.env_id), "policies": policies}, indent=1).encode() + b"\n"


def _write(model: Checkpoint, path: Path) -> None:
    checkpoint.save(model, path)
    statistics = statistics_path(path, ".json")
    statistics.parent.mkdir(exist_ok=True)
    write_atomically(statistics, _statistics_json(model))


def _move_away(incumbent: Checkpoint, path: Path) -> Path:
    proper = path.with_name(f"{TaskId.of(incumbent.config).file_stem}.dat")
    if proper.exists():
        return set_aside(path)
    _write(incumbent, proper)
    return proper


def publish_model(model: Checkpoint, path: Path, rematch: Rematch | None = None) -> Publication:
    """`path` is the task's usual name. A shipped model, or another environment's of that name, keeps it."""
    assert model.evaluation
    task = TaskId.of(model.config)
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # Two runs may end together. The kernel releases this lock if its holder dies.
        fcntl.flock(folder, fcntl.LOCK_EX)
        (place, incumbent), moved_to = _incumbent(task, path), None
        if incumbent and not _comparable(model, incumbent):
            moved_to = None if _is_shipped(place) else _move_away(incumbent, place)
        elif place.exists() and (reason := _reason_to_keep(model, incumbent, rematch)):
            return Publication(place, reason)
        place = own_path(path, task) if _is_shipped(place) else place
        _write(model, place)
        return Publication(place, moved_to=moved_to)
    finally:
        os.close(folder)
