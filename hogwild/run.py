"""Carries a request through: claims the folder, plans, sets up shared memory and hands over to the supervisor."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable
from pathlib import Path

import cloudpickle

from hogwild import checkpoint, model_store, settings, shared_memory
from hogwild.checkpoint import Checkpoint
from hogwild.config import Config
from hogwild.console import Console
from hogwild.crew import Crew
from hogwild.environment import choose_backend
from hogwild.errors import UsageError, one_line
from hogwild.job import Job
from hogwild.plan import Plan, Request, plan_new, plan_resume, resumed_config
from hogwild.run_folder import Result, RunFolder
from hogwild.scenario import expand_scenario
from hogwild.shared_state import SharedState, run_layout
from hogwild.supervisor import Supervisor, account, announce, catching_signals
from hogwild.task_id import TaskId
from hogwild.utils import env_file_name, format_score, set_aside, user_path


def _finished_result(folder: RunFolder, config: Config, state: Checkpoint) -> Result | None:
    """The run's result, if there is nothing left to do."""
    summary, result = folder.read_summary(), account(folder, state, folder.load_best())
    ended_well = summary is not None and summary.status in ("solved", "finished")
    if result.solved and config.eval.stop_when_solved:
        threshold = config.eval.solved_reward
        if threshold is not None and result.best_reward is not None and result.best_reward < threshold:
            raise UsageError(f"The run in {folder.path} was solved at a lower threshold. Use --load to aim higher.")
        return summary if ended_well else None
    steps, seconds = (summary.steps, summary.seconds) if summary else (0, 0)
    spent = steps >= (config.collector.total_frames or math.inf) or seconds >= (config.training.max_seconds or math.inf)
    return summary if spent and ended_well else None


def _task_change(best: Checkpoint | None, config: Config) -> str | None:
    """What has changed since the best model earned its score."""
    if best is None:
        return None
    before, now = TaskId.of(best.config), TaskId.of(config)
    if before.variant != now.variant:
        return f"The task has changed from {before} to {now}"
    if len({best.config.env.fingerprint, config.env.fingerprint} - {None}) > 1:
        return f"The code of {config.env_id} has changed"
    return None


def _aims_higher(best: Checkpoint | None, config: Config) -> bool:
    evaluation, threshold = best and best.evaluation, config.eval.solved_reward
    return bool(evaluation and evaluation.solved and threshold is not None and evaluation.mean < threshold)


def _withdraw_stale_claims(folder: RunFolder, config: Config, console: Console) -> None:
    best = folder.load_best()
    if not (best and best.evaluation):
        return
    if change := _task_change(best, config):
        console.warn(
            f'{change}, so the best score and "solved" start afresh. The model that scored '
            f"{format_score(best.evaluation.mean)} before is kept as {set_aside(folder.best)}."
        )
    elif _aims_higher(best, config):
        best.evaluation.solved = False
        checkpoint.save(best, folder.best)


def _prepare_outputs(config: Config) -> Path:
    """Find out now, not hours from now, that an output cannot be written. Returns the episode log's path."""
    log_path = user_path(config.output.log_dir).absolute() / f"{env_file_name(config.env_id)}_log"
    models = user_path(config.output.save_model_dir)
    try:
        log_path.parent.mkdir(parents=True, exist_ok=True)
        log_path.open("a").close()
        models.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write to {error.filename}: {error.strerror}.") from None
    return log_path


def _describe(plan: Plan, folder: RunFolder) -> str:
    config, steps = plan.config, plan.start.counters.steps
    text = (
        f"{f'Resuming from step {steps:,}:' if plan.start.counters.resumes else 'Training'} {config.algo} on "
        f"{TaskId.of(config)} with {config.workers} x {config.num_envs} {choose_backend(plan.source, config)} "
        f"environments, in {folder.path}"
    )
    bounded = config.collector.total_frames or config.training.max_seconds or config.eval.stop_when_solved
    return text if bounded else f"{text}\nNo budget is set, so this runs until Ctrl-C."


def _hire(plan: Plan, job: Job, shared: SharedState, deliver: Callable[[object], None]) -> Crew:
    if not plan.config.cluster.address:
        return Crew(job, shared, deliver)
    from hogwild.cluster.launcher import ClusterCrew

    return ClusterCrew(job, shared, deliver, plan.elastic)


def _connect(config: Config, cleanup: contextlib.ExitStack) -> None:
    if config.cluster.address:
        from hogwild.cluster.connection import connected

        cleanup.enter_context(connected(config.cluster.address))


def _launch(plan: Plan, folder: RunFolder | None, console: Console, cleanup: contextlib.ExitStack) -> Result:
    config, specs = plan.config, plan.start.specs
    try:
        cloudpickle.dumps(plan.source)
    except Exception as error:
        raise UsageError(f"The environment factory cannot be sent to other processes: {one_line(error)}.") from None
    memory = shared_memory.allocate(run_layout(specs, config))
    cleanup.callback(os.close, memory)
    log_path = _prepare_outputs(config)
    with catching_signals() as signals:
        folder = folder or RunFolder.new(config.env_id, config.algo)
        folder.lock()
        cleanup.callback(folder.unlock)
        if folder.has_run and not plan.start.counters.resumes:
            raise UsageError(f"{folder.path} already holds a run. Use --resume to go on, or choose another --run-dir.")
        # Left out of config.yaml, so that the file can start another run without overwriting this one.
        config.run_dir = None
        shared = SharedState(memory, specs, config)
        shared.restore(plan.start)
        job = Job(config, plan.source, specs, folder.best, log_path, memory, resumes=plan.start.counters.resumes)
        job.publish_path = model_store.task_path(config.output.save_model_dir, TaskId.of(config)).absolute()
        try:
            folder.begin(settings.to_yaml(config))
            _withdraw_stale_claims(folder, config, console)
            supervisor = Supervisor(shared, folder, console, signals, lambda deliver: _hire(plan, job, shared, deliver))
        except OSError as error:
            raise UsageError(f"Cannot write to {folder.path}: {error.strerror}.") from None
        if config.output.link_latest:
            folder.link_as_latest()
        for text in plan.warnings:
            console.warn(text)
        console.say(_describe(plan, folder))
        return supervisor.run()


def execute(request: Request, resume: bool) -> Result:
    """Train, or with `resume` go on with the run in `run_dir` if there is one. Bad input raises UsageError."""
    request = dataclasses.replace(request, layer=expand_scenario(request.layer))
    given = settings.build(request.layer)
    console = Console(given.output.quiet)
    folder = RunFolder(Path(given.run_dir)) if given.run_dir else None
    if resume and not (folder and (folder.has_run or given.env.id)):
        raise UsageError(
            f"There is no run to resume in {folder.path}." if folder else "Say which run: --resume RUN_DIR"
        )
    with contextlib.ExitStack() as cleanup:
        if not (resume and folder and folder.has_run):
            _connect(given, cleanup)
            return _launch(plan_new(request), folder, console, cleanup)
        folder.lock()
        cleanup.callback(folder.unlock)
        state, warning = folder.load_latest()
        if warning:
            console.warn(warning)
        if folder.best.exists() and not folder.load_best():
            console.warn(f"{folder.best} is damaged. The next evaluation will replace it.")
        config = resumed_config(request, folder, state)
        best = folder.load_best()
        stale = _task_change(best, config) or (_aims_higher(best, config) and not config.eval.stop_when_solved)
        if not stale and (result := _finished_result(folder, config, state)):
            console.say("This run is complete, so there is nothing to do.")
            announce(result, console)
            return result
        _connect(config, cleanup)
        return _launch(plan_resume(request, config, state), folder, console, cleanup)
