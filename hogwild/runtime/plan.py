"""Works out everything about a run before it starts: the final settings, the task and the first state."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hogwild.config import loading
from hogwild.config.algorithms import REGISTRY
from hogwild.config.derived import DERIVED, GIVEN, THRESHOLD, note_derived, to_derive_again
from hogwild.config.schema import ARCHITECTURE_KEYS, KEYS, Config, Layer
from hogwild.environment import choose_backend
from hogwild.envs.backends.envpool import Pool
from hogwild.envs.checks.fingerprint import run_fingerprint
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces.fit import check_fit, spaces_by_agent
from hogwild.envs.varying import read_variations
from hogwild.errors import UsageError, require
from hogwild.extension import built_in_extensions
from hogwild.runtime import resources
from hogwild.runtime.planning.adapting import adapt, fit_batch, fit_long_episodes, fit_slow_steps
from hogwild.runtime.planning.flash import fit_flash
from hogwild.runtime.planning.planning import Choices, Planning
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.rules import model_of
from hogwild.runtime.planning.settings import check_algorithm, check_given, presets_for, sized_for_machine
from hogwild.runtime.planning.start import check_model_fits, first_state, load_model, refuse_changes
from hogwild.runtime.planning.workers import default_workers, fit_workers, keep_batch
from hogwild.runtime.preflight import CHEAP_STEP_SECONDS, CREATION_PATIENCE, Task, inspect_task
from hogwild.runtime.process import CheckProcess
from hogwild.runtime.resume import carried_over
from hogwild.storage.checkpoint import Checkpoint

# A synchronous run is evaluated this many times, or as often as a budget within these frames would be.
EVALUATIONS = 20
LEAST_BUDGET = 200_000
MOST_BUDGET = 2_000_000
# What is found anew at every start: of the task that is trained on, and of the one that is scored.
TRAINED_FACTS = (
    *("batched", "batch_size", "episode_frames", "info_shapes", "deterministic"),
    *("observation_names", "action_names", "units", "step_seconds"),
)
SCORED_FACTS = ("zero_sum", "ignores_seed", "reward_threshold")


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
    notes: list[str] = field(default_factory=list)


def _inspect(config: Config, request: Request, call: Callable[..., Any], find_mask: bool) -> tuple[EnvSource, Task]:
    resources.check_gpus(config)
    if config.wandb.enabled:
        require("wandb", "wandb", "wandb.enabled")
    source = request.bind(config)
    read_variations(config.env.vary)  # bad text is refused before any of the user's code runs
    task = call(inspect_task, source, config, request.policy_mapping, find_mask)
    for rule in source.rules.values():
        if model := model_of(rule):
            check_fit(model.specs, spaces_by_agent(task.specs), rule, source.id)
    if source.validation:
        config.facts.mask_source = task.facts.mask_source
        task.validation = call(inspect_task, source.validation, config.for_scoring(), request.policy_mapping, False)
        check_fit(task.specs, spaces_by_agent(task.validation.specs), f"A policy for {source.id}", source.validation.id)
    return source, task


def _complete(config: Config, source: EnvSource, task: Task, request: Request) -> None:
    """Fill in what depends on the task or the machine, and check that the whole can run."""
    check_algorithm(config, task.action_kinds)
    scored = task.validation or task
    for name in TRAINED_FACTS:
        setattr(config.facts, name, getattr(task.facts, name))
    for name in SCORED_FACTS:
        setattr(config.facts, name, getattr(scored.facts, name))
    if task.facts.batch_size and request.layer.get("collector.num_envs") not in (None, task.facts.batch_size):
        raise UsageError(
            f"{source.id} has {task.facts.batch_size} copies, and takes no num_envs by which to change that."
        )
    config.collector.num_envs = task.facts.batch_size or config.collector.num_envs
    if task.one_per_process and not task.facts.batched and config.num_envs * config.multi_agent.copies > 1:
        raise UsageError(
            f"{config.env_id} allows only one copy in a process. Leave out --num-envs, and raise --workers."
        )
    request.bind(config)
    for extension in source.extensions:
        extension.config = config
    config.env.id = source.id
    config.facts.fingerprint = run_fingerprint(source, config)
    counts_frames = config.training.max_seconds or config.eval.step_share
    config.facts.slow_steps = bool(
        counts_frames and scored.step_seconds > CHEAP_STEP_SECONDS / 2 and not scored.facts.batched
    )
    own_facts = ("batched", "batch_size", "episode_frames") if task.validation else ()
    config.facts.validation = {name: getattr(scored.facts, name) for name in own_facts}
    if request.layer.get("collector.num_envs") and not request.layer.get("eval.num_envs"):
        config.eval.num_envs = config.collector.num_envs  # a simulator may allow no more copies than that
    if request.policy_mapping:
        config.multi_agent.policies = {agent: name for name, spec in task.specs.items() for agent in spec.agents}
    if config.eval.solved_reward is None or (THRESHOLD in config.facts.derived and THRESHOLD not in config.facts.given):
        config.eval.solved_reward = scored.facts.reward_threshold
    seeks = (config.eval.stop_when_solved and not config.facts.baseline) or config.eval.check_solved
    if config.eval.solved_reward is None and seeks:
        raise UsageError(
            f"{source.id} has no reward_threshold. Say what counts as solved with --solved-reward, "
            "or use --stop-when-solved with a --baseline to beat."
        )
    if config.algorithm.shared_batch and not config.eval.interval_frames:
        budget = min(max(config.collector.total_frames or 0, LEAST_BUDGET), MOST_BUDGET)
        config.eval.interval_frames = budget // EVALUATIONS
    if choose_backend(source, config) == config.env.backend == "envpool":
        Pool(source, spaces_by_agent(task.specs), 1).reset(0)
    resources.check_memory(task.specs, config)
    resources.check_descriptors(config)


def _first_facts(config: Config, task: Task, given: Layer) -> None:
    """Those that decide what a new model's weights mean."""
    config.facts.mask_source = task.facts.mask_source
    config.facts.reads_planes = not config.network.encoder
    if config.network.encoder and "env.scale_images" not in given:
        config.env.scale_images = False  # the user's encoder is promised values in [0, 1]


def _resolve(
    request: Request, found: Choices, settings: Callable[[bool], Config], earlier: Config | None = None
) -> tuple[Config, EnvSource, Task]:
    """The one way to a run's settings. A resumed run keeps what its `earlier` start chose, and meets new needs.

    `settings` gives those that have been chosen so far, if it is told whether the task has images.
    """
    trial = settings(False)
    with CheckProcess(trial.env_id) as process:
        # Each check has its own time limit. This one is for a simulator that blocks signals.
        call = functools.partial(process, seconds=3 * CREATION_PATIENCE * trial.collector.step_timeout + 30)
        source, task = _inspect(trial, request, call, find_mask=not found.has_weights)
        trial.facts.mask_source = task.facts.mask_source
        planning = Planning(found, lambda: settings(task.pixels), trial, source, task, call, earlier)
        if trial.training.adapt and not earlier:
            adapt(found, trial, task)
            (fit_batch if task.facts.batched else fit_slow_steps)(found, planning.settings(), task)
            if task.facts.episode_frames:
                fit_long_episodes(found, planning.settings(), task.facts.episode_frames)
        if task.one_per_process:
            found.require({"eval.num_envs": 1}, reason := "the simulator allows one copy in a process")
            planning.use_fewer_copies(planning.settings().workers, 1, reason)
        present = set(map(type, source.extensions))  # a preset that the task has led to may ask for more
        source.extensions += [item for item in built_in_extensions(planning.settings()) if type(item) not in present]
        for extension in list(source.extensions):
            extension.plan(planning)
    config = settings(task.pixels)
    if not found.has_weights:
        _first_facts(config, task, request.layer)
    config.network.model = config.network.model or ("CONV" if task.pixels else "MLP")
    fit_flash(
        found, config, task, DERIVED in request.layer or bool(earlier and "network.max_bytes" not in request.layer)
    )
    # Formats 1 to 4 kept no record of what they had scaled, so their runs go on as they are.
    is_scaled = earlier and earlier.workers == config.workers and not config.facts.unscaled
    if config.training.adapt and config.algorithm.local_updates and not is_scaled:
        config.facts.batch_size = task.facts.batch_size
        fit_workers(found, config)
    config.facts.traits = list(found.traits)
    config.facts.given = request.layer.get(GIVEN) or sorted({*config.facts.given, *request.layer} & set(KEYS))
    return config, source, task


def plan_new(request: Request) -> Plan:
    request.layer = to_derive_again(request.layer)
    given = loading.build(request.layer)
    loaded = load_model(given, request.layer)
    # A saved config holds the last run's mask source, which a new run finds for itself.
    decided = (
        loading.combine(loaded.inherited, request.layer) if loaded else request.layer | {"facts.mask_source": None}
    )
    named = loading.build(decided)
    room = request.pool.room(given)
    found = Choices(decided, bool(loaded))

    def settings(pixels: bool) -> Config:
        return loading.build(sized_for_machine(presets_for(named, pixels, found), decided, room))

    config, source, task = _resolve(request, found, settings)
    if loaded:
        refuse_changes(config, loaded.model.config, ARCHITECTURE_KEYS, f"The model {loaded.path}")
    _complete(config, source, task, request)
    if loaded:
        check_model_fits(loaded.model, task, config, loaded.path)

    warnings = check_given(config, request.layer) + (loaded.warnings if loaded else [])
    if task.left_out:
        warnings.append(f"The policy does not see {', '.join(task.left_out)}, which cannot be encoded as numbers.")
    start = first_state(config, task, loaded.model if loaded else None)
    return _prepared(
        Plan(config, source, start, not given.collector.workers, warnings, [*found.reasons.values()]), task
    )


def _prepared(plan: Plan, task: Task) -> Plan:
    config = plan.config
    if config.facts.ignores_seed:
        plan.warnings.append(
            f"{config.env_id} ignores its seed, so its copies may repeat each other's episodes. Scores come from one "
            "copy alone. Draw all randomness from self.np_random, after super().reset(seed=seed)."
        )
    plan.warnings += resources.gpu_advice(task.specs, config)
    if config.facts.zero_sum:
        plan.notes.append(
            f"The returns add up to a constant, so a score is one seat's against {config.env.opponent} play."
        )
    suited = [name for name, algorithm in REGISTRY.items() if task.action_kinds == {algorithm.actions}]
    if suited and task.step_seconds > CHEAP_STEP_SECONDS and not (config.algorithm.replay or task.facts.batched):
        plan.warnings.append(f"The environment's steps are slow. --algo {suited[0]} learns from far fewer of them.")
    for extension in plan.source.extensions:
        extension.prepare(plan)
    note_derived(config)
    return plan


def plan_resume(request: Request, saved: Config, state: Checkpoint) -> Plan:
    """`saved` holds the run's settings, with the user's changes."""
    collector = saved.collector
    earlier = state.config
    name = f"The run in {saved.run_dir}"
    elastic = collector.workers is None
    room = request.pool.room(saved)
    collector.workers = collector.workers or default_workers(saved, room)
    if (collector.num_steps, collector.total_envs) == (earlier.collector.num_steps, earlier.collector.total_envs):
        kept = keep_batch(saved, saved.workers, earlier.workers * earlier.num_envs, request.layer)
        collector.num_steps = kept.get("collector.num_steps", collector.num_steps)
    saved.network.model = saved.network.model or earlier.network.model
    decided = dict.fromkeys((*ARCHITECTURE_KEYS, *saved.facts.given, *request.layer))
    found = Choices(decided, has_weights=True, traits=tuple(saved.facts.traits))
    config, source, task = _resolve(request, found, lambda _: loading.build(saved.as_layer(), found.layer), earlier)
    _complete(config, source, task, request)
    check_model_fits(state, task, config, name)
    warnings = check_given(config, request.layer)
    reasons = [*found.reasons.values()]
    return _prepared(Plan(config, source, carried_over(state, config), elastic, warnings, reasons, state), task)
