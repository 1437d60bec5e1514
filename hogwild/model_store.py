"""trained_models/ and rms_data/: finding, opening and publishing models and their statistics."""

import fcntl
import json
import os
from pathlib import Path

import numpy as np

from hogwild import checkpoint, classic
from hogwild.checkpoint import Checkpoint
from hogwild.errors import UsageError, one_line
from hogwild.normalizer import Moments
from hogwild.task import DEFAULT_POLICY
from hogwild.utils import env_file_name, write_atomically


def model_path(folder: str | Path, env_id: str) -> Path:
    return Path(folder).expanduser() / f"{env_file_name(env_id)}.dat"


def statistics_path(model: Path, suffix: str, name: str | None = None) -> Path:
    """Statistics live in the rms_data/ beside the model's folder."""
    return Path(os.path.abspath(model)).parent.parent / "rms_data" / f"obs_rms_{name or model.stem}{suffix}"  # noqa: PTH100


def open_model(path: str | os.PathLike[str], env_id: str | None = None) -> Checkpoint:
    """Open a model in our format or the classic one. `env_id` helps to find a renamed classic model's statistics."""
    path = Path(path).expanduser()
    data = checkpoint.read_data(path)
    if not classic.is_classic(data):
        return checkpoint.from_data(data, path)
    candidates = [statistics_path(path, ".pkl", name) for name in (None, env_id and env_file_name(env_id))]
    statistics = next((candidate for candidate in candidates if candidate.is_file()), None)
    if statistics is None:
        raise UsageError(f"{path} is a classic model, and its statistics are missing. Put them at {candidates[0]}.")
    return classic.convert(data, path, statistics)


def find_statistics(model: Path) -> Path:
    readable, pickled = statistics_path(model, ".json"), statistics_path(model, ".pkl")
    return pickled if pickled.is_file() and not readable.is_file() else readable


def read_statistics(path: Path) -> dict[str, Moments]:
    """Observation statistics by policy, from our JSON, a classic pickle or a model."""
    if not path.is_file():
        raise UsageError(f"There is no statistics file at {path}.")
    if path.suffix == ".dat":
        return {name: policy.observations for name, policy in open_model(path).policies.items()}
    try:
        if path.suffix == ".pkl":
            found = {DEFAULT_POLICY: classic.read_statistics(path)}
        else:
            with path.open("rb") as file:
                policies = json.loads(file.read(classic.MAX_STATISTICS_BYTES))["policies"]
            found = {
                name: Moments(float(item["count"]), np.array(item["mean"], float), np.array(item["var"], float))
                for name, item in policies.items()
            }
        for moments in found.values():
            if not np.isfinite(moments.pack()).all() or moments.mean.shape != moments.var.shape or any(moments.var < 0):
                raise ValueError("it needs a finite mean and a variance of 0 or more for each value")
    except UsageError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a statistics file: {one_line(error)}.") from None
    return found


def _statistics_json(model: Checkpoint) -> bytes:
    policies = {
        name: {"count": moments.count, "mean": moments.mean.tolist(), "var": moments.var.tolist()}
        for name, moments in ((name, policy.observations) for name, policy in model.policies.items())
    }
    return json.dumps({"env": env_file_name(model.config.env_id), "policies": policies}, indent=1).encode() + b"\n"


def _reason_to_keep(path: Path, score: float) -> str | None:
    if not path.exists():
        return None
    try:
        incumbent = checkpoint.load(path).evaluation
    except UsageError:
        incumbent = None
    if incumbent is None:
        return "it has no score to compare with"
    return f"it scored {incumbent.mean:.1f}" if incumbent.mean > score else None


def publish(model: Checkpoint, path: Path) -> str | None:
    """Put an evaluated model at `path` with its statistics, or return why the file there was kept."""
    assert model.evaluation
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # Two runs may end together. The kernel releases this lock if its holder dies.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if reason := _reason_to_keep(path, model.evaluation.mean):
            return reason
        checkpoint.save(model, path)
        statistics = statistics_path(path, ".json")
        statistics.parent.mkdir(exist_ok=True)
        write_atomically(statistics, _statistics_json(model))
        return None
    finally:
        os.close(folder)
