"""Works out everything about a run before it starts: the final settings, the task and the first state."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from hogwild.config import loading, worker_scaling
from hogwild.config.algorithms import REGISTRY
from hogwild.config.preset_matching import packaged
from hogwild.config.schema import ARCHITECTURE_KEYS, Config, Layer
from hogwild.environment import choose_backend
from hogwild.envs.fingerprint import run_fingerprint
from hogwild.envs.fit import check_fit, spaces_by_agent
from hogwild.envs.sources import EnvSource, absolute_id, names_code
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import Code
from hogwild.errors import UsageError, require
from hogwild.model import new_policy, restore_policy
from hogwild.nets.normalizer import Moments
from hogwild.reporting.callbacks import Callback
from hogwild.runtime import resources
from hogwild.runtime.adapting import Adaptation, adapt, fit_long_episodes
from hogwild.runtime.check_process import CheckProcess
from hogwild.runtime.placement import Placement
from hogwild.runtime.preflight import CREATION_PATIENCE, Task, check_pool, inspect_task
from hogwild.storage import model_store
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.utils import Stream, derive_seed, user_path

EVALUATIONS_PER_BUDGET = 20
INTERVAL_RANGE = (10_000, 100_000)


@dataclass
class Request:
    """What the user asked for. `layer` holds only the settings that they gave."""

    layer: Layer
    factory: Callable[..., Any] | None = None
    policy_mapping: Callable[[str], str] | None = None
    placement: Placement = field(default_factory=Placement)
    objects: dict[str, Sequence[Any]] = field(default_factory=dict)
    """By key, the wrappers, opponent and encoder as Python gave them: objects, or their names."""
    callbacks: Sequence[Callback] = ()

    def _code(self, key: str, names: list[str]) -> list[Code]:
        role, given = key.partition(".")[2].removesuffix("s"), self.objects.get(key) or names
        return [Code.of(name, role, item if callable(item) else None) for name, item in zip(names, given, strict=True)]

    def bind(self, config: Config) -> EnvSource:
        """Give the settings the code that they name, by names that hold in any folder. Returns the environment."""
        env, agent = config.env, config.agent
        wrappers = self._code("env.wrappers", env.wrappers)
        opponent = None if env.opponent.lower() == "random" else self._code("env.opponent", [env.opponent])[0]
        env.wrappers, env.opponent = list(map(str, wrappers)), str(opponent or "random")
        if agent.encoder:
            (agent.encoder_code,) = self._code("agent.encoder", [agent.encoder])
            agent.encoder = str(agent.encoder_code)
        return EnvSource(
            absolute_id(config.env_id), env.kwargs, self.factory, None, config.scenario, wrappers, opponent
        )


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
    resumed: Checkpoint | None = None
    """The saved state that this run goes on from, with the settings that it had."""


@contextlib.contextmanager
def _checks(config: Config) -> Iterator[Callable[..., Any]]:
    """Yields a way to call a function in the process that tries the environment out."""
    with CheckProcess(config.env_id) as process:
        # Each check has its own time limit. This one is for a simulator that blocks signals.
        yield functools.partial(process, seconds=3 * CREATION_PATIENCE * config.collector.step_timeout + 30)


def _inspect(config: Config, request: Request, call: Callable[..., Any], find_mask: bool) -> tuple[EnvSource, Task]:
    resources.check_gpus(config)
    if config.wandb.enabled:
        require("wandb", "wandb", "wandb.enabled")
    source = request.bind(config)
    return source, call(inspect_task, source, config, request.policy_mapping, find_mask)


def _count_workers(config: Config, request: Request) -> int:
    room = request.placement.room(config)
    return config.collector.workers or worker_scaling.default_workers(config, room)


def _check_algorithm(config: Config, task: Task) -> None:
    algorithm = config.algorithm
    if algorithm.actions and (kind := next(iter(task.action_kinds - {algorithm.actions}), None)):
        others = ", ".join(name for name, other in REGISTRY.items() if other.actions in (None, kind))
        raise UsageError(f"{config.algo} needs {algorithm.actions} actions, and these are {kind}. Use one of {others}.")
    if algorithm.replay and config.agent.recurrent:
        raise UsageError(f"{config.algo} replays single steps, so it has no LSTM. For memory, set env.frame_stack.")
    if algorithm.replay and config.cluster.address:
        raise UsageError(
            f"A run of {config.algo} needs one machine. Ray can spread a sweep, benchmark or study of them."
        )
    if algorithm.action_values and config.agent.head != "squashed":
        raise UsageError(f"{config.algo} needs agent.head=squashed, not {config.agent.head}.")


def _complete(config: Config, source: EnvSource, task: Task, request: Request) -> None:
    """Fill in what depends on the task or the machine, and check that the whole can run."""
    _check_algorithm(config, task)
    request.bind(config)
    config.env.id, config.env.fingerprint = source.id, run_fingerprint(source, config)
    config.env.episode_frames, config.env.info_shapes = task.episode_frames, task.info_shapes
    if request.layer.get("collector.num_envs") and not request.layer.get("eval.num_envs"):
        config.eval.num_envs = config.collector.num_envs  # a simulator may allow no more copies than that
    if (
        config.cluster.address
        and config.cluster.gpus_per_worker
        and config.algorithm.shared_batch
        and config.training.learner_gpu is None
        and torch.cuda.device_count()
    ):
        config.training.learner_gpu = 0  # the learner stays on this machine, and needs a GPU most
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


def _check_encoder(model: Checkpoint, config: Config, name: object) -> None:
    if bool(saved := model.config.agent.encoder) != bool(config.agent.encoder):
        raise UsageError(
            f"{name} has the encoder {saved}. Pass it with --encoder." if saved else f"{name} has a built-in encoder."
        )
    for policy in model.policies.values() if saved else ():
        restore_policy(policy.spec, config, policy.weights)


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
        if config.algorithm.replay or loaded.config.algorithm.replay:
            refuse_changes(loading.build(inherited, request.layer), loaded.config, ("algo",), f"The model {path}")
        if not config.env.id and not names_code(loaded.config.env_id):
            inherited |= {"env.id": loaded.config.env.id, "env.kwargs": loaded.config.env.kwargs}

    def layered(pixels: bool, adaptation: Adaptation) -> Config:
        given = loading.build(inherited, request.layer)
        presets = packaged(given.algo, given.env_id, pixels, given.agent.model, adaptation.traits) | adaptation.layer
        unadapted = loading.build(presets, inherited, request.layer)
        workers = _count_workers(unadapted, request)
        adapted = worker_scaling.for_workers(loading.build(presets), workers, request.layer)
        adapted |= worker_scaling.keep_batch(unadapted, workers, unadapted.collector.total_envs, request.layer)
        found = {} if loaded else {"env.mask_source": None}  # a saved config holds the last run's
        return loading.build(presets, adapted, inherited, request.layer, found, {"collector.workers": workers})

    plain = layered(False, Adaptation({}))
    with _checks(plain) as call:
        source, task = _inspect(copy.deepcopy(plain), request, call, find_mask=not loaded)
        plain.env.mask_source = task.mask_source
        adaptation = adapt(plain, source, task, inherited | request.layer, call)
    if task.left_out:
        warnings.append(f"The policy does not see {', '.join(task.left_out)}, which cannot be encoded as numbers.")
    if loaded and loaded.config.env.wrappers and not source.wrappers:
        warnings.append(f"{path} was trained with wrappers, and this run has none: {TaskId.of(loaded.config)}.")
    adaptation.given = inherited | request.layer
    fit_long_episodes(adaptation, layered(task.pixels, adaptation), task)
    config = layered(task.pixels, adaptation)
    if loaded:
        _check_fit(loaded, task, path, config.env_id)
        refuse_changes(config, loaded.config, ARCHITECTURE_KEYS, f"The model {path}")
    else:
        if config.agent.encoder and "env.scale_images" not in request.layer:
            config.env.scale_images = False  # the user's encoder is promised values in [0, 1]
        if not config.env.scale_images:
            config.env.image_peaks = config.env.image_peaks or task.image_peaks
        config.env.mask_source = task.mask_source
    _complete(config, source, task, request)
    if loaded:
        _check_encoder(loaded, config, path)
    elastic = request.layer.get("collector.workers") is None
    return Plan(config, source, _first_state(config, task, loaded), elastic, warnings, adaptation.reasons)


def plan_resume(request: Request, config: Config, state: Checkpoint) -> Plan:
    collector, before = config.collector, state.config.collector
    elastic, collector.workers = collector.workers is None, _count_workers(config, request)
    if (collector.num_steps, collector.total_envs) == (before.num_steps, before.total_envs):
        envs = state.config.workers * state.config.num_envs
        kept = worker_scaling.keep_batch(config, config.workers, envs, request.layer)
        collector.num_steps = kept.get("collector.num_steps", collector.num_steps)
    with _checks(config) as call:
        source, task = _inspect(config, request, call, find_mask=False)
    _check_fit(state, task, f"The run in {config.run_dir}", config.env_id)
    _complete(config, source, task, request)
    _check_encoder(state, config, f"The run in {config.run_dir}")
    counters = dataclasses.replace(state.counters, resumes=state.counters.resumes + 1)
    # Progress only goes back for a new schedule, or where a rate of 0 would leave a longer budget useless.
    afresh = config.agent.lr_decay_frames != state.config.agent.lr_decay_frames or config.agent.lr_min == 0
    start = Checkpoint(config, state.policies, counters, progress=0.0 if afresh else state.progress)
    return Plan(config, source, start, elastic, resumed=state)
