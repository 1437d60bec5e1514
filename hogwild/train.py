"""The worker process, and the only training loop. Under A3C it is Hogwild: no worker ever waits for another."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from hogwild.algorithms.algorithm import Controls, Metrics
from hogwild.algorithms.collector import Collector, Experience
from hogwild.model import own_torch_settings
from hogwild.nets.normalizer import Statistics
from hogwild.seeds import Stream, derive_seed
from hogwild.shared.job import Job
from hogwild.shared.messages import SQUARED_REWARD, Tally
from hogwild.shared.state import SharedState, Stopped
from hogwild.shared.worker import Worker

MAX_USELESS_ROLLOUTS = 50


def train(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    with contextlib.ExitStack() as cleanup, contextlib.suppress(Stopped):
        worker = Worker(job, shared, send, cleanup)
        cleanup.callback(send_report, worker)
        while True:
            step(worker)


def step(worker: Worker) -> None:
    """One turn of the loop. Raises Stopped once the run is over."""
    statistics = worker.store.pull(lambda: while_waiting(worker))  # copies the shared weights, with no lock
    controls = current_controls(worker)  # the learning rate, and all else that changes during a run
    experience = collect(worker, statistics, controls)  # a few steps in each of this worker's environments
    rollouts = worker.store.exchange(experience)  # under A3C, a worker learns from its own
    learn(worker, rollouts, experience, controls)
    worker.store.commit()
    if time.monotonic() - worker.sent_at >= worker.report_seconds or worker.shared.held:
        send_report(worker)


def while_waiting(worker: Worker) -> None:
    for extension in worker.extensions:
        extension.while_waiting()
    if worker.shared.cells.confirming:
        worker.helper.assist()


def current_controls(worker: Worker) -> Controls:
    controls = worker.shared.controls()
    if worker.extensions:
        worker.pull_states()
    for extension in worker.extensions.copy():
        extension.adjust(controls)
    for algorithm in worker.algorithms.values():
        algorithm.controls = controls
        algorithm.policy.actor.noise = controls.noise
    return controls


def collect(worker: Worker, statistics: dict[str, Statistics], controls: Controls) -> Experience:
    collector = worker.collector
    cells = worker.shared.cells
    if not collector:
        return Experience()
    if not worker.envs:
        worker.open_envs(collector, derive_seed(worker.job.seed(Stream.ENVIRONMENTS), worker.shared.frames))
    if worker.shared.env_calls.versions.max() > worker.env_calls.version:
        worker.env_calls.catch_up(collector.envs)
    if cells.warm[worker.job.index]:
        experience = collector.collect(statistics, controls, worker.config.collector.num_steps, randomly=False)
    else:
        experience = worker.warm_up(collector, statistics, controls)
    record_episodes(worker, collector, experience)
    return experience


@own_torch_settings()
def learn(worker: Worker, rollouts: dict[str, Any], experience: Experience, controls: Controls) -> None:
    """Rollouts are by policy, since several agents may have one each."""
    updates = sum(update(worker, name, rollout) for name, rollout in rollouts.items() if rollout.valid.any())
    if rollouts:
        record(worker, {"train/lr": controls.lr, "control/gamma": controls.gamma})
        worker.useless_rollouts = 0 if updates else worker.useless_rollouts + 1
    if worker.useless_rollouts >= MAX_USELESS_ROLLOUTS:
        raise FloatingPointError(f"NaN or infinity has spoilt {MAX_USELESS_ROLLOUTS} rollouts in a row")
    if not worker.useless_rollouts:
        frames = worker.config.collector.num_steps * worker.config.env.frame_skip
        worker.shared.cells.healthy_frames[worker.job.index] += frames
    if rollouts or experience.steps:
        for extension in worker.extensions:
            record(worker, extension.after_update(experience) or {}, "train/")
    if worker.repeatable:  # what other workers see must not depend on the clock
        worker.post_states()


def update(worker: Worker, name: str, rollout: Any) -> int:
    """The algorithm says what the batches are, and what their loss is. Returns the number of updates made."""
    algorithm = worker.algorithms[name]
    replica = worker.store.replicas[name]
    updates = 0
    prefix = "train/" if len(worker.algorithms) == 1 else f"train/{name}/"
    for number, batch in enumerate(algorithm.batches(rollout)):
        if number or worker.uses_vtrace:
            replica.pull()
        loss, metrics = algorithm.loss(batch)
        for extension in worker.extensions:
            loss = loss + extension.add_to_loss(algorithm, batch)
        gradient, lr = algorithm.gradient(loss)
        if replica.descend(gradient, lr, bool(algorithm.controls.rare_size)):  # writes the shared weights, with no lock
            updates += 1
            record(worker, metrics, prefix)
        else:
            worker.shared.cells.nonfinite[worker.job.index, 2] += 1
    if updates and f"{prefix}exploration" not in worker.sums:  # once in each report will do
        record(worker, algorithm.summary(rollout), prefix)
    return updates


def record(worker: Worker, metrics: Metrics, prefix: str = "") -> None:
    """A metric is a number, or an array of several."""
    for name, value in metrics.items():
        total, count = worker.sums.get(prefix + name, (0.0, 0))
        values = value.detach().cpu().numpy() if hasattr(value, "detach") else value
        if not isinstance(values, np.ndarray):
            worker.sums[prefix + name] = total + float(values), count + 1
        elif len(values := values[values == values]):
            worker.sums[prefix + name] = total + float(values.sum()), count + len(values)


def record_episodes(worker: Worker, collector: Collector, experience: Experience) -> None:
    cells = worker.shared.cells
    rank = worker.job.index
    for name, returns in experience.returns.items():
        worker.algorithms[name].env_seconds = collector.env_seconds
        if returns:
            own = "train/reward_mean" if len(worker.algorithms) == 1 else f"train/{name}/reward_mean"
            values = np.array(returns)
            record(worker, {"train/reward_mean": values, own: values, SQUARED_REWARD: values**2})
            worker.recent_returns.extend(returns)
            cells.recent_return[rank] = sum(worker.recent_returns) / len(worker.recent_returns)
    for ending in experience.endings:
        record(worker, ending, "train/")
    cells.nonfinite[rank, :2] += experience.bad_observations, experience.bad_rewards


def send_report(worker: Worker) -> None:
    if worker.extensions or worker.job.learner:
        worker.post_states()
    worker.send(Tally(worker.sums))
    worker.sums = {}
    worker.sent_at = time.monotonic()
