"""Works out everything about a run before it starts: the final settings, the task and the first state."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild import crowding, model_store, resources, settings
from hogwild.checkpoint import Checkpoint, PolicyState
from hogwild.config import ARCHITECTURE_KEYS, Config
from hogwild.env_source import EnvSource, absolute_id, names_code
from hogwild.environment import choose_backend
from hogwild.errors import UsageError, require
from hogwild.fingerprint import fingerprint
from hogwild.model import new_policy
from hogwild.normalizer import Moments
from hogwild.run_folder import RunFolder
from hogwild.settings import Layer
from hogwild.task import Task, check_fit, check_pool, inspect_task, spaces_by_agent
from hogwild.task_id import TaskId
from hogwild.utils import Stream, derive_seed, env_file_name, usable_cores, user_path

EVALUATIONS_PER_BUDGET = 20
INTERVAL_RANGE = (10_000, 100_000)
# Besides the architecture, these cannot change when a run is resumed.
RESUME_KEYS = ("algo", "scenario.parameters", "scenario.notify", "optimizer.name", "optimizer.amsgrad")


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    factory: Callable[..., Any] | None = None
    policy_mapping: Callable[[str], str] | None = None


@dataclass
class Plan:
    config: Config
    source: EnvSource
    start: Checkpoint
    elastic: bool = False
    """Whether every CPU of a cluster is to be used, however many it comes to have."""
    warnings: list[str] = field(default_factory=list)


def _inspect(config: Config, request: Request) -> tuple[EnvSource, Task]:
    resources.check_gpus(config)
    if config.wandb.enabled:
        require("wandb", "wandb", "wandb.enabled")
    source = EnvSource(absolute_id(config.env_id), config.env.kwargs, request.factory, scenario=config.scenario)
    return source, inspect_task(source, config, request.policy_mapping)


def _count_workers(config: Config) -> int:
    if config.cluster.address:
        from hogwild.cluster.launcher import check_resources

        available = check_resources(config)
    else:
        available = usable_cores()
    return config.collector.workers or crowding.default_workers(config, available)


def _complete(config: Config, source: EnvSource, task: Task, request: Request) -> None:
    """Fill in what depends on the task or the machine, and check that the whole can run."""
    config.env.id, config.env.fingerprint = source.id, fingerprint(source.id, request.factory)
    if request.layer.get("collector.num_envs") and not request.layer.get("eval.num_envs"):
        config.eval.num_envs = config.collector.num_envs  # a simulator may allow no more copies than that
    config.agent.model = config.agent.model or ("CONV" if task.pixels else "MLP")
    if request.policy_mapping:
        config.multi_agent.policies = {agent: name for name, spec in task.specs.items() for agent in spec.agents}
    if config.scenario.notify != "notify-none" and not config.scenario.parameters:
        raise UsageError("--notify needs a --scenario.")
    if config.eval.solved_reward is None:
        config.eval.solved_reward = task.reward_threshold
    if config.eval.solved_reward is None and (config.eval.stop_when_solved or config.eval.check_solved):
        raise UsageError(f"{source.id} has no reward_threshold. Say what counts as solved with --solved-reward.")
    if config.synchronous and not config.eval.interval_frames:
        low, high = INTERVAL_RANGE
        config.eval.interval_frames = min(
            max((config.collector.total_frames or 0) // EVALUATIONS_PER_BUDGET, low), high
        )
    if choose_backend(source, config) == config.env.backend == "envpool":
        check_pool(source, config, task)
    resources.check_memory(task.specs, config)
    resources.check_descriptors(config)


def _refuse_changes(config: Config, saved: Config, keys: tuple[str, ...], owner: str) -> None:
    for key in keys:
        if config.get(key) not in (saved.get(key), None):
            raise UsageError(f"{owner} has {key}={saved.get(key)}, which cannot become {config.get(key)}.")


def _check_fit(model: Checkpoint, task: Task, name: object, env_id: str) -> None:
    check_fit(model.specs, spaces_by_agent(task.specs), name, env_id)
    if {key: spec.agents for key, spec in model.specs.items()} != {
        key: spec.agents for key, spec in task.specs.items()
    }:
        raise UsageError(f"{name} assigns agents to policies differently from this run.")


def _published(config: Config) -> Path:
    task = dataclasses.replace(TaskId.of(config), env_id=absolute_id(config.env_id))
    return model_store.find_model(config.output.load_model_dir, task)


def _first_state(config: Config, task: Task, loaded: Checkpoint | None) -> Checkpoint:
    policies = {}
    for index, (name, spec) in enumerate(task.specs.items()):
        if loaded:
            policies[name] = dataclasses.replace(loaded.policies[name], spec=spec, optimizer={}, learner={})
        else:
            policy = new_policy(spec, config, derive_seed(config.seed, Stream.WEIGHTS, index))
            statistics = Moments.empty(policy.observations.measured), Moments.empty(1)
            policies[name] = PolicyState(spec, dict(policy.state_dict()), *statistics)
    choice = config.training.load_rms_data
    # A model that is named has its statistics with it. Those in rms_data/ belong to the published one.
    if choice and not (choice == "auto" and config.training.load not in (None, "auto")):
        path = model_store.find_statistics(_published(config)) if choice == "auto" else user_path(choice)
        found = model_store.read_statistics(path)
        for name, state in policies.items():
            if name not in found or found[name].mean.shape != state.observations.mean.shape:
                raise UsageError(f"The statistics in {path} do not fit the observations of {config.env_id}.")
            state.observations = found[name]
    return Checkpoint(config, policies)


def plan_new(request: Request) -> Plan:
    config, inherited, loaded, path = settings.build(request.layer), {}, None, None
    warnings = []
    if choice := config.training.load:
        path = _published(config) if choice == "auto" else model_store.model_file(choice)
        loaded = model_store.open_model(path, config.env.id)
        inherited = {key: loaded.config.get(key) for key in ARCHITECTURE_KEYS}
        if "algo" not in request.layer and (algo := loaded.config.algo) != config.algo:
            warnings.append(
                f"{path} was trained with {algo}, so this run uses it too. To change, pass --algo {config.algo}."
            )
            inherited["algo"] = algo
        if not config.env.id and not names_code(loaded.config.env_id):
            inherited |= {"env.id": loaded.config.env.id, "env.kwargs": loaded.config.env.kwargs}

    def layered(pixels: bool) -> Config:
        given = settings.build(inherited, request.layer)
        presets = settings.packaged(given.algo, given.env_id, pixels, given.agent.model)
        unadapted = settings.build(presets, inherited, request.layer)
        workers = _count_workers(unadapted)
        adapted = crowding.for_workers(settings.build(presets), workers, request.layer)
        adapted |= crowding.keep_batch(unadapted, workers, unadapted.collector.total_envs, request.layer)
        return settings.build(presets, adapted, inherited, request.layer, {"collector.workers": workers})

    config = layered(pixels=False)
    source, task = _inspect(config, request)
    if task.pixels:
        config = layered(pixels=True)
    if loaded:
        _check_fit(loaded, task, path, config.env_id)
        _refuse_changes(config, loaded.config, ARCHITECTURE_KEYS, f"The model {path}")
    else:
        config.env.image_peaks = config.env.image_peaks or task.image_peaks
    _complete(config, source, task, request)
    elastic = request.layer.get("collector.workers") is None
    return Plan(config, source, _first_state(config, task, loaded), elastic, warnings)


def resumed_config(request: Request, folder: RunFolder, state: Checkpoint) -> Config:
    """The run's settings with the user's changes. They come from config.yaml, since a .dat may not name code."""
    if folder.config.exists():
        saved = settings.read_file(folder.config)
    elif names_code(state.config.env_id) and "env.id" not in request.layer:
        raise UsageError(f"{folder.config} is missing. Name the environment with --env to resume.")
    else:
        saved = settings.as_layer(state.config)
    # A run may move between one machine and a cluster, so it goes to Ray only when asked again.
    if saved.pop("cluster.address", None) or request.layer.get("cluster.address"):
        saved["collector.workers"] = None
    config = settings.build(saved, request.layer, {"run_dir": str(folder.path)})
    _refuse_changes(config, state.config, (*ARCHITECTURE_KEYS, *RESUME_KEYS), f"The run in {folder.path}")
    if env_file_name(config.env_id) != env_file_name(state.config.env_id):
        raise UsageError(f"The run in {folder.path} trains {state.config.env_id}. Use --load to move to another task.")
    config.env.fingerprint = fingerprint(absolute_id(config.env_id), request.factory)
    return config


def plan_resume(request: Request, config: Config, state: Checkpoint) -> Plan:
    elastic, config.collector.workers = config.collector.workers is None, _count_workers(config)
    if (config.collector.num_steps, config.collector.total_envs) == (
        state.config.collector.num_steps,
        state.config.collector.total_envs,
    ):
        kept = crowding.keep_batch(config, config.workers, state.config.workers * state.config.num_envs, request.layer)
        config.collector.num_steps = kept.get("collector.num_steps", config.collector.num_steps)
    source, task = _inspect(config, request)
    _check_fit(state, task, f"The run in {config.run_dir}", config.env_id)
    _complete(config, source, task, request)
    counters = dataclasses.replace(state.counters, resumes=state.counters.resumes + 1)
    return Plan(config, source, Checkpoint(config, state.policies, counters), elastic)
