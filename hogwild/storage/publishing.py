"""Publishes a run's best model in trained_models/, if it beats the one that is there for the same task."""

import fcntl
import os
from pathlib import Path

from hogwild.envs.checks.fingerprint import same_code
from hogwild.envs.spaces.fit import misfit, spaces_by_agent
from hogwild.envs.task_id import TaskId
from hogwild.paths import env_file_name, set_aside
from hogwild.storage import checkpoint, reading, score
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.model_store import own_path, statistics_path
from hogwild.utils import format_cut, format_score, write_json

SHIPPED = "shipped.txt"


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
    return same_variant and unchanged and not misfit(incumbent.specs, spaces_by_agent(model.specs))


def _reason_to_keep(model: Checkpoint, incumbent: Checkpoint | None) -> str | None:
    if not (incumbent and (new := model.evaluation) and (old := incumbent.evaluation)):
        return "it has no score to compare with"
    if score.displaces(new, old, model.return_outliers.merge(incumbent.return_outliers)):
        return None
    return (
        f"it scored {format_score(old.mean)} over {old.episodes} episodes{format_cut(old.capped)}, "
        f"and this run's {format_score(new.mean)} over {new.episodes}{format_cut(new.capped)} is not clearly better"
    )


def _write(model: Checkpoint, path: Path) -> None:
    checkpoint.save(model, path)
    policies = {}
    for name, policy in model.policies.items():
        seen = policy.observations
        policies[name] = {"count": seen.count, "mean": seen.mean.tolist(), "var": seen.var.tolist()}
    write_json(statistics_path(path, ".json"), {"env": env_file_name(model.config.env_id), "policies": policies})


def publish_model(model: Checkpoint, path: Path) -> str:
    """`path` is the task's usual name. A shipped model, or another environment's of that name, keeps it.

    Returns what was done, in words.
    """
    task = TaskId.of(model.config)
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # Two runs may end together. The kernel releases this lock if its holder dies.
        fcntl.flock(folder, fcntl.LOCK_EX)
        place, incumbent = _incumbent(task, path)
        moved = ""
        if incumbent and not _comparable(model, incumbent):
            if not _is_shipped(place):
                moved = f"The model at {place} was scored on another task or other code. "
                moved += f"It is kept as {set_aside(place)}.\n"
        elif place.exists() and (reason := _reason_to_keep(model, incumbent)):
            return f"Kept the existing {place}: {reason}."
        place = own_path(path, task) if _is_shipped(place) else place
        _write(model, place)
        return f"{moved}Published as {place}."
    finally:
        os.close(folder)
