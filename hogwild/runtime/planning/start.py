"""What a run starts from: new weights, or a model, which must then fit."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hogwild.config.schema import ARCHITECTURE_KEYS, Config, Layer
from hogwild.envs.sources import absolute_id, names_code
from hogwild.envs.spaces import LARGEST_VALUE
from hogwild.envs.spaces.fit import check_fit, spaces_by_agent
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.model import new_policy, restore_policy
from hogwild.paths import user_path
from hogwild.runtime.preflight import Task
from hogwild.seeds import Stream, derive_seed
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint, PolicyState


def refuse_changes(config: Config, saved: Config, keys: tuple[str, ...], owner: str) -> None:
    for key in keys:
        if config.get(key) not in (saved.get(key), None):
            had = f"{key}={saved.get(key)}"
            raise UsageError(f"{owner} has {had}, which cannot become {config.get(key)}.")


def check_model_fits(model: Checkpoint, task: Task, config: Config, name: object) -> None:
    check_fit(model.specs, spaces_by_agent(task.specs), name, config.env_id)
    if any(key not in task.specs or spec.agents != task.specs[key].agents for key, spec in model.specs.items()):
        raise UsageError(f"{name} assigns agents to policies differently from this run.")
    if bool(saved := model.config.network.encoder) != bool(config.network.encoder):
        raise UsageError(
            f"{name} has the encoder {saved}. Pass it with --encoder." if saved else f"{name} has a built-in encoder."
        )
    if config.network.own_code:
        for policy in model.policies.values():
            restore_policy(policy.spec, config, policy.weights)


def published(config: Config) -> Path:
    task = dataclasses.replace(TaskId.of(config), env_id=absolute_id(config.env_id))
    return model_store.find_model(config.output.load_model_dir, task)


@dataclass
class Loaded:
    """The model that a new run starts from, and the settings that it hands down."""

    model: Checkpoint
    path: Path
    inherited: Layer
    warnings: list[str]


def load_model(given: Config, layer: Layer) -> Loaded | None:
    choice = given.training.load
    if not choice:
        return None
    path = published(given) if choice == "auto" else model_store.model_file(choice)
    model = model_store.open_model(path, given.env.id)
    saved = model.config
    loaded = Loaded(
        model,
        path,
        {key: saved.get(key) for key in ARCHITECTURE_KEYS if key != "network.cell" or ":" not in saved.get(key)},
        [],
    )
    if "algo" not in layer and saved.algo != given.algo:
        loaded.inherited["algo"] = saved.algo
        loaded.warnings.append(
            f"{path} was trained with {saved.algo}, so this run uses it too. To change, pass --algo {given.algo}."
        )
    elif given.algorithm.actions or saved.algorithm.actions:  # their critics mean something else
        refuse_changes(given, saved, ("algo",), f"The model {path}")
    if not given.env.id and not names_code(saved.env_id):
        loaded.inherited |= {"env.id": saved.env.id, "env.kwargs": saved.env.kwargs}
    if saved.env.wrappers and not given.env.wrappers:
        loaded.warnings.append(f"{path} was trained with wrappers, and this run has none: {TaskId.of(saved)}.")
    return loaded


def first_state(config: Config, task: Task, loaded: Checkpoint | None) -> Checkpoint:
    policies = {}
    for index, (name, spec) in enumerate(task.specs.items()):
        if loaded:
            policies[name] = dataclasses.replace(loaded.policies[name], spec=spec, optimizer={}, learner={})
        else:
            policy = new_policy(spec, config, derive_seed(config.seed, Stream.WEIGHTS, index))
            first = policy.first_statistics(config)
            policies[name] = PolicyState(spec, dict(policy.state_dict()), first["observations"], first["returns"])
    choice = config.training.load_rms_data
    # A model that is named has its statistics with it. Those in rms_data/ belong to the published one.
    if choice and not (choice == "auto" and config.training.load not in (None, "auto")):
        path = model_store.find_statistics(published(config)) if choice == "auto" else user_path(choice)
        found = model_store.read_statistics(path)
        for name, state in policies.items():
            if name not in found or found[name].mean.shape != state.observations.mean.shape:
                raise UsageError(f"The statistics in {path} do not fit the observations of {config.env_id}.")
            ranges = (
                found[name].ranges if found[name].ranged else np.full_like(state.observations.ranges, LARGEST_VALUE)
            )
            state.observations = dataclasses.replace(found[name], ranges=ranges)
    return Checkpoint(config, policies)
