"""The worker process, and the only training loop. Under A3C it is Hogwild: no worker ever waits for another."""

import contextlib
from collections.abc import Callable
from typing import Any

from hogwild.learning.learner import Learner, Metrics
from hogwild.learning.rollout import Experience
from hogwild.shared.job import Job
from hogwild.shared.state import SharedState, Stopped
from hogwild.utils import own_torch_settings
from hogwild.worker.parts import Worker


def train(job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
    with contextlib.ExitStack() as cleanup, contextlib.suppress(Stopped):
        worker = Worker(job, shared, send, cleanup)
        while True:
            step(worker)


def step(worker: Worker) -> None:
    """One turn of the loop. Raises Stopped once the run is over."""
    statistics = worker.store.pull()  # copies the shared weights, with no lock: others are writing
    experience = worker.collect(statistics)  # a few steps in each of this worker's environments
    rollouts = worker.store.exchange(experience)  # under A3C, a worker learns from its own
    learn(worker, rollouts, experience)
    worker.store.commit()


@own_torch_settings()
def learn(worker: Worker, rollouts: dict[str, Any], experience: Experience) -> dict[str, Metrics]:
    """Rollouts and metrics are by policy, since several agents may have one each."""
    controls = worker.shared.controls()  # the learning rate, and all else that changes during a run
    for learner in worker.learners.values():
        learner.follow(controls)
    metrics = {
        name: update(worker.learners[name], rollout) for name, rollout in rollouts.items() if rollout.valid.any()
    }
    worker.finish_step(experience, controls, metrics if rollouts else None)
    return metrics


def update(learner: Learner, rollout: Any) -> Metrics:
    """The learner is a file in `algorithms/`. It says what the batches are, and what their loss is."""
    learner.updates = []
    for number, batch in enumerate(learner.batches(rollout)):
        if number:
            learner.replica.pull()
        gradient, metrics = learner.gradient(batch)
        if learner.replica.descend(gradient, learner.rate):  # writes the shared weights, with no lock
            learner.updates.append(metrics)
    return learner.summary() if learner.updates else {}
