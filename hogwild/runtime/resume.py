"""What of a saved run still holds when it is resumed."""

import dataclasses
from pathlib import Path

from hogwild.config import loading
from hogwild.config.derived import GIVEN, given_keys
from hogwild.config.flags import FLAGS
from hogwild.config.schema import ARCHITECTURE_KEYS, Config, Layer
from hogwild.envs.checks.fingerprint import run_fingerprint, same_code
from hogwild.envs.sources import named_code, training_code
from hogwild.envs.task_id import TaskId
from hogwild.envs.user_code import FACTORY
from hogwild.errors import UsageError
from hogwild.evaluation.evaluating import SCORE_SHARE
from hogwild.paths import env_file_name, set_aside, user_path
from hogwild.reporting.console import Console
from hogwild.reporting.outcome import account
from hogwild.runtime.planning.request import Request
from hogwild.runtime.planning.start import refuse_changes
from hogwild.storage import checkpoint
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.run_folder import Result, RunFolder
from hogwild.utils import format_score


def finished_result(folder: RunFolder, config: Config, state: Checkpoint) -> Result | None:
    """The run's result, if there is nothing left to do."""
    summary = folder.read_summary()
    result = account(folder, state, folder.load_best())
    ended_well = summary is not None and summary.status in ("solved", "finished")
    if result.solved and config.eval.stop_when_solved:
        threshold = config.eval.solved_reward
        if threshold is not None and result.best_reward is not None and result.best_reward < threshold:
            raise UsageError(f"The run in {folder.path} was solved at a lower threshold. Use --load to aim higher.")
        return summary if ended_well else None
    steps, seconds = (summary.steps, summary.seconds) if summary else (0, 0)
    limit = config.most_seconds
    if limit <= (state.config.training.max_seconds or 0):
        limit *= 1 - SCORE_SHARE  # it may have stopped early, to leave time for its final score
    spent = steps >= config.most_frames or seconds >= limit
    return summary if spent and ended_well else None


def task_change(best: Checkpoint | None, config: Config, encoder: bool = True) -> str | None:
    """What has changed since a model was saved. A change of `encoder` spoils scores, but not transitions."""
    if best is None:
        return None
    for task in (TaskId.of, TaskId.trained):
        before = task(best.config)
        now = task(config)
        if (before.variant, env_file_name(before.env_id)) != (now.variant, env_file_name(now.env_id)):
            return f"The task has changed from {before} to {now}"
    prints = best.config.facts.fingerprint, config.facts.fingerprint
    if not same_code(*prints, encoder=False):
        return f"The code of {config.env_id} has changed"
    if encoder and not same_code(*prints):
        return f"The code of the encoder {config.network.encoder} has changed"
    return None


def carried_over(state: Checkpoint, config: Config) -> Checkpoint:
    """The state that a resumed run starts from. It forgets only what its new settings have made untrue."""
    counters = dataclasses.replace(state.counters, resumes=state.counters.resumes + 1)
    start = dataclasses.replace(
        state, config=config, counters=counters, evaluation=None, extensions=dict(state.extensions)
    )
    # Progress only goes back for a new schedule, or where a rate of 0 would leave a longer budget useless.
    if config.agent.lr_decay_frames != state.config.agent.lr_decay_frames or config.agent.lr_min == 0:
        start.progress = 0.0
    if task_change(state, config, encoder=False):
        start.outliers = {}
        start.reward_sizes = []
    return start


def aims_higher(best: Checkpoint | None, config: Config) -> bool:
    if not (best and best.evaluation and best.evaluation.solved):
        return False
    threshold = config.eval.solved_reward
    return (
        best.config.facts.baseline != config.facts.baseline if threshold is None else best.evaluation.mean < threshold
    )


def withdraw_stale_claims(folder: RunFolder, config: Config, console: Console) -> None:
    best = folder.load_best()
    if not (best and best.evaluation):
        return
    if change := task_change(best, config):
        console.warn(
            f'{change}, so the best score and "solved" start afresh. The model that scored '
            f"{format_score(best.evaluation.mean)} before is kept as {set_aside(folder.best)}."
        )
    elif aims_higher(best, config):
        best.evaluation.solved = False
        checkpoint.save(best, folder.best)


# Besides the architecture, these cannot change when a run is resumed.
RESUME_KEYS = ("algo", "scenario.parameters", "scenario.notify", "optimizer.name", "optimizer.amsgrad")


def _keep_rules(request: Request, saved: Layer, folder: RunFolder) -> None:
    """A model that was the teacher or the baseline stays so, though its name may since have come to mean this run."""
    for key, copy in folder.rule_models.items():
        before = str(saved.get(key))
        if not before.lower().endswith(".dat") or not (name := request.layer.get(key, before)):
            continue
        path = user_path(name)
        follows_link = any(part.name == "latest" and part.is_symlink() for part in (path, path.parent))
        if follows_link or path.resolve() in (Path(before), Path(before).parent):
            request.layer.pop(key, None), request.objects.pop(key, None)
            request.copies[key] = copy


def resumed_config(request: Request, folder: RunFolder, state: Checkpoint) -> Config:
    """The run's settings with the user's changes. They come from config.yaml, since a .dat may not name code."""
    if folder.config.exists():
        saved = loading.read_file(folder.config)
    elif flags := [
        flag for flag, _ in named_code(state.config) + training_code(state.config) if FLAGS[flag] not in request.layer
    ]:
        raise UsageError(f"{folder.config} is missing. Name the run's code with --{flags[0]} to resume.")
    else:
        saved = state.config.as_layer()
    saved[GIVEN] = given_keys(saved)  # config.yaml may have been edited
    # A run may move between one machine and a cluster, so it goes to Ray only when asked again.
    if saved.pop("cluster.address", None) or request.layer.get("cluster.address"):
        saved["collector.workers"] = None
    _keep_rules(request, saved, folder)
    config = loading.build(saved, request.layer, {"run_dir": str(folder.path)})
    if config.env_id.startswith(FACTORY) and state.config.env_id == f"{FACTORY}:lambda":
        config.env.id = state.config.env_id  # format 2's name for any lambda
    refuse_changes(config, state.config, (*ARCHITECTURE_KEYS, *RESUME_KEYS), f"The run in {folder.path}")
    if env_file_name(config.env_id) != env_file_name(state.config.env_id):
        raise UsageError(f"The run in {folder.path} trains {state.config.env_id}. Use --load to move to another task.")
    config.facts.fingerprint = run_fingerprint(request.bind(config), config)
    return config
