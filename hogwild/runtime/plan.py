"""Works out everything about a run before it starts: the final settings, the task and the first state."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hogwild.config import loading, worker_scaling
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import ARCHITECTURE_KEYS, Config, Layer
from hogwild.environment import choose_backend
from hogwild.envs.fingerprint import fingerprint
from hogwild.envs.fit import check_fit, spaces_by_agent
from hogwild.envs.sources import EnvSource, absolute_id, names_code
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, require
from hogwild.model import new_policy
from hogwild.nets.normalizer import Moments
from hogwild.runtime import resources
from hogwild.runtime.placement import Placement
from hogwild.runtime.preflight import Task, can_hold_actions, check_pool, inspect_task
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.utils import Stream, derive_seed, user_path

EVALUATIONS_PER_BUDGET = 20
INTERVAL_RANGE = (10_000, 100_000)
HELD_FRAMES = 2
UNBUDGETED_DECAY_FRAMES = 1_000_000


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    factory: Callable[..., Any] | None = None
    policy_mapping: Callable[[str], str] | None = None
    placement: Placement = field(default_factory=Placement)


@dataclass
class Plan:
    config: Config
    source: EnvSource
    start: Checkpoint
    elastic: bool = False
    """Whether every CPU of a cluster is to be used, however many it comes to have."""
    warnings: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    """What was chosen from what the task showed."""


def _inspect(config: Config, request: Request) -> tuple[EnvSource, Task]:
    resources.check_gpus(config)
    if config.wandb.enabled:
        require("wandb", "wandb", "wandb.enabled")
    source = EnvSource(absolute_id(config.env_id), config.env.kwargs, request.factory, scenario=config.scenario)
    return source, inspect_task(source, config, request.policy_mapping)


def _count_workers(config: Config, request: Request) -> int:
    room = request.placement.room(config)
    return config.collector.workers or worker_scaling.default_workers(config, room)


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
    if config.algorithm.repeatable and not config.eval.interval_frames:
        low, high = INTERVAL_RANGE
        config.eval.interval_frames = min(
            max((config.collector.total_frames or 0) // EVALUATIONS_PER_BUDGET, low), high
        )
    if choose_backend(source, config) == config.env.backend == "envpool":
        check_pool(source, config, task)
    resources.check_memory(task.specs, config)
    resources.check_descriptors(config)


def refuse_changes(config: Config, saved: Config, keys: tuple[str, ...], owner: str) -> None:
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


def _adapt_to_control(config: Config, source: EnvSource, task: Task, given: Layer) -> list[str]:
    """Complete the preset for several continuous actions. Returns what was chosen, in words."""
    choices = [f"the control preset, for {task.continuous_actions} continuous actions"]
    if "env.frame_skip" not in given and can_hold_actions(source, config, task):
        config.env.frame_skip = HELD_FRAMES
        choices.append(f"env.frame_skip={HELD_FRAMES}, since observations change slowly")
    budget = config.collector.total_frames or config.training.max_seconds
    if not (budget or "agent.lr_decay_frames" in given):
        config.agent.lr_decay_frames = UNBUDGETED_DECAY_FRAMES
        choices.append(f"agent.lr_decay_frames={UNBUDGETED_DECAY_FRAMES}, since there is no budget")
    return choices


def plan_new(request: Request) -> Plan:
    config, inherited, loaded, path = loading.build(request.layer), {}, None, None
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

    def layered(pixels: bool = False, continuous_actions: int = 0) -> Config:
        given = loading.build(inherited, request.layer)
        presets = packaged(given.algo, given.env_id, pixels, given.agent.model, continuous_actions)
        unadapted = loading.build(presets, inherited, request.layer)
        workers = _count_workers(unadapted, request)
        adapted = worker_scaling.for_workers(loading.build(presets), workers, request.layer)
        adapted |= worker_scaling.keep_batch(unadapted, workers, unadapted.collector.total_envs, request.layer)
        return loading.build(presets, adapted, inherited, request.layer, {"collector.workers": workers})

    plain = layered()
    source, task = _inspect(plain, request)
    config, choices = layered(task.pixels), []
    if config.training.adapt and not task.pixels and (control := layered(False, task.continuous_actions)) != plain:
        # Its rates suit its own network, which a loaded model may not have.
        presets = packaged(plain.algo, plain.env_id, False, None, task.continuous_actions)
        if not loaded or loaded.config.agent.hidden_sizes == presets.get("agent.hidden_sizes"):
            config = control
            choices = _adapt_to_control(config, source, task, inherited | request.layer)
    if loaded:
        _check_fit(loaded, task, path, config.env_id)
        refuse_changes(config, loaded.config, ARCHITECTURE_KEYS, f"The model {path}")
    else:
        config.env.image_peaks = config.env.image_peaks or task.image_peaks
    _complete(config, source, task, request)
    elastic = request.layer.get("collector.workers") is None
    return Plan(config, source, _first_state(config, task, loaded), elastic, warnings, choices)


def plan_resume(request: Request, config: Config, state: Checkpoint) -> Plan:
    collector, before = config.collector, state.config.collector
    elastic, collector.workers = collector.workers is None, _count_workers(config, request)
    if (collector.num_steps, collector.total_envs) == (before.num_steps, before.total_envs):
        envs = state.config.workers * state.config.num_envs
        kept = worker_scaling.keep_batch(config, config.workers, envs, request.layer)
        collector.num_steps = kept.get("collector.num_steps", collector.num_steps)
    source, task = _inspect(config, request)
    _check_fit(state, task, f"The run in {config.run_dir}", config.env_id)
    _complete(config, source, task, request)
    counters = dataclasses.replace(state.counters, resumes=state.counters.resumes + 1)
    # Progress only goes back for a new schedule, or where a rate of 0 would leave a longer budget useless.
    afresh = config.agent.lr_decay_frames != state.config.agent.lr_decay_frames or config.agent.lr_min == 0
    start = Checkpoint(config, state.policies, counters, progress=0.0 if afresh else state.progress)
    return Plan(config, source, start, elastic)
