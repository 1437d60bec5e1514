"""Carries a request through: claims the folder, plans, sets up shared memory and hands over to the supervisor."""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path

from hogwild import block, kernel
from hogwild.algorithms.replay.file import restore_buffers
from hogwild.config import loading
from hogwild.environment import choose_backend
from hogwild.envs.spaces.signals import with_unit
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError, refusing
from hogwild.machine import library_versions
from hogwild.paths import prepare_log, user_path
from hogwild.reporting.console import Console
from hogwild.reporting.outcome import announce
from hogwild.reporting.sinks import JsonLines
from hogwild.runtime.plan import Plan, plan_new, plan_resume
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.rules import model_of
from hogwild.runtime.process import pack
from hogwild.runtime.resume import aims_higher, finished_result, resumed_config, task_change, withdraw_stale_claims
from hogwild.runtime.signals import catching_signals
from hogwild.runtime.supervisor import Supervisor
from hogwild.shared.job import Job
from hogwild.shared.layout import run_layout
from hogwild.shared.restoring import restore
from hogwild.shared.state import SharedState
from hogwild.storage import checkpoint
from hogwild.storage.deploying import for_deployment
from hogwild.storage.metrics import TASK_CHANGED
from hogwild.storage.run_folder import Result, RunFolder


def _describe(plan: Plan, folder: RunFolder) -> str:
    config = plan.config
    facts = for_deployment(plan.start).config.facts
    counters = plan.start.counters
    text = (
        f"{f'Resuming from step {counters.steps:,}:' if counters.resumes else 'Training'} {config.algo} on "
        f"{TaskId.trained(config)} with {config.workers} x {config.num_envs} {choose_backend(plan.source, config)} "
        f"environments, in {folder.path}"
    )
    if config.validates:
        text += f"\nAll scores are of {TaskId.of(config)}, which is not trained on."
    if facts.observation_names and facts.action_names:
        seen, set_ = (
            ", ".join(with_unit(name, facts) for name in names)
            for names in (facts.observation_names, facts.action_names)
        )
        text += f"\nThe policy sees {seen:.300}, and sets {set_:.300}."
    for note in plan.notes:
        text += f"\n{note}"
    if plan.choices:
        text += f"\nChose {'; '.join(plan.choices)}. training.adapt=false turns that off."
    bounded = config.collector.total_frames or config.training.max_seconds or config.eval.stop_when_solved
    return text if bounded else f"{text}\nNo budget is set, so this runs until Ctrl-C."


def _launch(
    plan: Plan, request: Request, folder: RunFolder | None, console: Console, cleanup: contextlib.ExitStack
) -> Result:
    config = plan.config
    specs = plan.start.specs
    pack((plan.source, config))
    memory = block.allocate(run_layout(specs, config))
    cleanup.callback(os.close, memory)
    log_path = prepare_log(config.output.log_dir, config.env_id, "log")
    with refusing(f"Cannot write to {config.output.save_model_dir}", OSError):
        user_path(config.output.save_model_dir).mkdir(parents=True, exist_ok=True)
    with catching_signals() as signals:
        folder = folder or RunFolder.new(config.env_id, config.algo)
        if not plan.resumed:
            cleanup.enter_context(folder.locked())
            if folder.has_run:
                raise UsageError(
                    f"{folder.path} already holds a run. Use --resume to go on, or choose another --run-dir."
                )
        # Left out of config.yaml, so that the file can start another run without overwriting this one.
        config.run_dir = None
        shared = SharedState(memory, specs, config)
        restore(shared, plan.start)
        job = Job(config, plan.source, specs, folder.best, log_path, memory, resumes=plan.start.counters.resumes)
        job.own_extensions = request.own_extensions
        job.learner = request.learner
        job.elastic = plan.elastic
        if job.resumes and folder.env_calls.exists():
            job.old_calls = folder.env_calls.stat().st_size
        with refusing(f"Cannot write to {folder.path}", OSError):
            folder.begin(loading.to_yaml(config))
            JsonLines(folder.versions).write({"steps": shared.frames} | library_versions())
            for key, rule in plan.source.rules.items():
                if model := model_of(rule):
                    checkpoint.save(model, folder.rule_models[key])
            if task_change(plan.resumed, config) or task_change(folder.load_best(), config):
                # So that neither the diagnosis nor a plot mixes the scores of two tasks.
                JsonLines(folder.metrics).write({"steps": shared.frames, "seconds": shared.seconds, TASK_CHANGED: 1})
            same_task = plan.start.counters.steps > 0 and not task_change(plan.resumed, config, encoder=False)
            before = plan.resumed.config if plan.resumed and same_task else None
            if config.algorithm.replay and (loss := restore_buffers(job.replay_path, specs, config, before)):
                console.warn(loss)
            withdraw_stale_claims(folder, config, console)
            pool = functools.partial(request.pool, job, shared)
            supervisor = Supervisor(shared, folder, console, signals, pool, request.callbacks)
        if config.output.link_latest:
            folder.link_as_latest()
        for text in plan.warnings:
            console.warn(text)
        if not kernel.builds():
            console.warn("The compiled kernel is missing or stale, so this run is slower. Build it: pip install -e .")
        console.say(_describe(plan, folder))
        return supervisor.run()


def run_request(request: Request, resume: bool) -> Result:
    """Train, or with `resume` go on with the run in `run_dir` if there is one. Bad input raises UsageError."""
    request = dataclasses.replace(request, layer=loading.expanded(request.layer))
    given = loading.build(request.layer)
    console = Console(given.output.quiet)
    folder = RunFolder(Path(given.run_dir)) if given.run_dir else None
    if resume and not (folder and (folder.has_run or given.env.id)):
        raise UsageError(
            f"There is no run to resume in {folder.path}." if folder else "Say which run: --resume RUN_DIR"
        )
    with contextlib.ExitStack() as cleanup:
        if not (resume and folder and folder.has_run):
            cleanup.enter_context(request.pool.connected(given.cluster.address))
            return _launch(plan_new(request), request, folder, console, cleanup)
        cleanup.enter_context(folder.locked())
        state, warning = folder.load_latest()
        if warning:
            console.warn(warning)
        if folder.best.exists() and not folder.load_best():
            console.warn(f"{folder.best} is damaged. The next evaluation will replace it.")
        config = resumed_config(request, folder, state)
        best = folder.load_best()
        refused = config.eval.stop_when_solved and config.eval.solved_reward is not None
        stale = task_change(best, config) or (aims_higher(best, config) and not refused)
        if not stale and (result := finished_result(folder, config, state)):
            console.say("This run is complete, so there is nothing to do.")
            announce(result, console)
            return result
        cleanup.enter_context(request.pool.connected(config.cluster.address))
        return _launch(plan_resume(request, config, state), request, folder, console, cleanup)
