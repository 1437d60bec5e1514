"""trained_models/ and rms_data/: finding and opening models and their statistics."""

import json
import os
from pathlib import Path

from hogwild.envs.policy_assignment import DEFAULT_POLICY
from hogwild.envs.task_id import TaskId, digest
from hogwild.errors import UsageError, refusing
from hogwild.nets.normalizer import Moments
from hogwild.paths import env_file_name, user_path
from hogwild.storage import classic, reading
from hogwild.storage.checkpoint import Checkpoint


def task_path(folder: str | Path, task: TaskId) -> Path:
    return user_path(folder) / f"{task.file_stem}.dat"


def own_path(usual: Path, task: TaskId) -> Path:
    """Where a task's model goes if a shipped model, or another environment's, has its usual name."""
    return usual.with_name(f"{usual.stem}__own-{digest(task.env_id, task.variant)}.dat")


def find_model(folder: str | Path, task: TaskId) -> Path:
    """The published model of this very task, or failing that, of its plain environment."""
    plain = task_path(folder, TaskId(task.env_id))
    for wanted in (task, TaskId(task.env_id)):
        usual = task_path(folder, wanted)
        for path in (own_path(usual, wanted), usual):
            if path.is_file():
                return path
    if variants := sorted(plain.parent.glob(f"{plain.stem}__*.dat")):
        raise UsageError(
            f"There is no model at {plain}. Name a variant's, such as {variants[0]}, or give its arguments."
        )
    return plain


def model_file(path: str | os.PathLike[str]) -> Path:
    """A run folder stands for its best model, or its latest if none was evaluated."""
    path = user_path(path)
    return path / ("best.dat" if (path / "best.dat").exists() else "latest.dat") if path.is_dir() else path


def statistics_path(model: Path, suffix: str, name: str | None = None) -> Path:
    """Statistics live in the rms_data/ beside the model's folder."""
    return Path(os.path.abspath(model)).parent.parent / "rms_data" / f"obs_rms_{name or model.stem}{suffix}"  # noqa: PTH100


def open_model(path: str | os.PathLike[str], env_id: str | None = None) -> Checkpoint:
    """Open a model in our format or the classic one. `env_id` helps to find a renamed classic model's statistics."""
    path = model_file(path)
    data = reading.read_data(path)
    if not classic.is_classic(data):
        return reading.from_data(data, path)
    if classic.is_convolutional(data):
        raise UsageError(
            f"{path} is a classic CONV model. Only the classic MLP can be read; train anew with --model CONV."
        )
    candidates = [statistics_path(path, ".pkl", name) for name in (None, env_id and env_file_name(env_id))]
    statistics = next((candidate for candidate in candidates if candidate.is_file()), None)
    if statistics is None:
        raise UsageError(f"{path} is a classic model, and its statistics are missing. Put them at {candidates[0]}.")
    return classic.convert(data, path, statistics)


def find_statistics(model: Path) -> Path:
    readable = statistics_path(model, ".json")
    pickled = statistics_path(model, ".pkl")
    if not pickled.is_file():
        return readable
    # With both, the pickle is the classic model's, and the JSON that of whatever model was there before.
    is_ours = readable.is_file() and not (model.is_file() and classic.is_classic(reading.read_data(model)))
    return readable if is_ours else pickled


def read_statistics(path: Path) -> dict[str, Moments]:
    """Observation statistics by policy, from our JSON, a classic pickle or a model."""
    path = model_file(path)
    if not path.is_file():
        raise UsageError(f"There is no statistics file at {path}.")
    if path.suffix.lower() == ".dat":
        return {name: policy.observations for name, policy in open_model(path).policies.items()}
    if path.suffix.lower() == ".pkl":
        return {DEFAULT_POLICY: classic.read_statistics(path)}
    with refusing(f"{path} is not a statistics file"), path.open("rb") as file:
        policies = json.loads(file.read(classic.MAX_STATISTICS_BYTES))["policies"]
        return {name: classic.given_moments(**item) for name, item in policies.items()}
