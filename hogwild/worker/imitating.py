"""One worker's share of imitation: has its steps labelled, and makes the updates that are due."""

import numpy as np

from hogwild.config.schema import Config
from hogwild.kernel.engine import KernelEngine
from hogwild.learning.collector import Collector
from hogwild.learning.imitation.examples import Examples
from hogwild.learning.imitation.imitator import NOISE_WEIGHT, Imitator
from hogwild.learning.imitation.schedule import Stage
from hogwild.learning.learner import Metrics
from hogwild.learning.replica import Replica
from hogwild.learning.rollout_writer import RolloutWriter
from hogwild.nets.normalizer import Moments, Normalizer
from hogwild.shared.job import Job
from hogwild.utils import Stream

# The first stage's updates, over all workers. Its rate falls, and the anchor goes on at the last.
UPDATES, FIRST_RATE, LAST_RATE = 1600, 4e-3, 4e-4
COMPILED_TIMES = 2  # where an update is cheap
MOST_AT_ONCE = 200
KEPT_LABELS, KEPT_BYTES = 20_000, 2**27


def imitating_ranks(config: Config) -> range:
    """Only one process may change a synchronous algorithm's weights."""
    return range(1) if config.algorithm.shared_batch else range(config.dedicated_learner, config.ranks)


class Imitation:
    """For one policy."""

    def __init__(self, job: Job, name: str, replica: Replica, collector: Collector, stage: Stage) -> None:
        self.job, self.imitator = job, Imitator(replica, job.config)
        self.writer: RolloutWriter = collector.writers[name]
        self.seed = job.seed(Stream.MINIBATCHES)
        self.logged = job.demos.examples(self.writer.policy, self.seed) if job.demos else None
        self.labelled: Examples | None = None
        updates = UPDATES * (
            COMPILED_TIMES if isinstance(replica.engine, KernelEngine) and not job.config.algorithm.replay else 1
        )
        self.share = updates / len(imitating_ranks(job.config))
        self.updates = int(self.share * stage.cloned) if job.life or job.resumes else 0
        self.undoes = job.index == imitating_ranks(job.config)[0]

    def _keep_labels(self) -> None:
        steps, rollout, policy = self.writer.steps, self.writer.rollout, self.writer.policy
        if steps[0][2].labels is None:
            self.labelled = None
            return
        slots = len(steps[0][2].labels)
        if self.labelled is None:
            rows = min(KEPT_LABELS, KEPT_BYTES // (8 * policy.observations.size)) // slots
            self.labelled = Examples(policy, slots, max(rows, 2 * len(steps)), self.seed + self.updates)
        columns = zip(*((seen, step.labels, taken) for seen, taken, step in steps), strict=True)
        observations, labels, taken = (np.array([row[:slots] for row in column]) for column in columns)
        self.labelled.add(observations, labels, taken, rollout.starts[:, :slots], rollout.valid[:, :slots])

    def update(self, stage: Stage, statistics: dict[str, Moments]) -> Metrics:
        """Call once a rollout has been learnt from, since this moves the weights that collected it."""
        self._keep_labels()
        if stage.dropped:  # a network that has memorised noise learns worse ever after
            if self.undoes and self.imitator.taught.any():
                self.imitator.undo()
            if self.updates:
                self.imitator.restart(NOISE_WEIGHT)
                self.updates = 0
            return {}
        if self.undoes and not stage.anchor:  # one that was let go has too much to lose
            self.imitator.taught.zero_()
        sources = [item for item in (self.labelled, self.logged) if item and len(item.entries)]
        if stage.cloned < 1 or (self.updates < int(self.share) and stage.anchor):
            count = min(int(self.share * stage.cloned) - self.updates, MOST_AT_ONCE)
            rate = FIRST_RATE + (LAST_RATE - FIRST_RATE) * self.updates / self.share
        else:
            if self.imitator.noise_weight:  # from here on the noise is for rewards to decide
                self.imitator.restart(noise_weight=0)
            count, rate = int(stage.anchor > 0), LAST_RATE * stage.anchor
        size, losses = self.writer.policy.observations.size, []
        normalizer = Normalizer(statistics["observations"], size, self.job.config.env)
        for _ in range(count if sources else 0):
            examples = sources[self.updates % len(sources)]
            if not self.updates % 100 or not self.imitator.optimizer.state["step"]:
                self.imitator.fit_noise(examples)
            losses.append(self.imitator.update(examples, normalizer, rate))
            self.updates += 1
        return {"imitation_loss": float(np.mean(losses))} if losses else {}
