"""One worker's share of imitation: keeps its labelled steps, and makes the updates that are due."""

import numpy as np

from hogwild.algorithms.a3c import KEPT_BYTES
from hogwild.algorithms.collector import Steps
from hogwild.config.schema import Config
from hogwild.extensions.imitation.demos import Demos
from hogwild.extensions.imitation.examples import Examples
from hogwild.extensions.imitation.imitator import NOISE_WEIGHT, Imitator
from hogwild.extensions.imitation.schedule import LABELLED_COPIES, LABELS, Stage
from hogwild.seeds import Stream
from hogwild.shared.job import Job
from hogwild.shared.stores import Replica

# The first stage's updates, over all workers. Its rate falls, and the anchor goes on at the last.
UPDATES, FIRST_RATE, LAST_RATE = 3200, 4e-3, 4e-4
MOST_AT_ONCE = 200


def imitating_ranks(config: Config) -> range:
    """Only one process may change a synchronous algorithm's weights."""
    return range(1) if config.algorithm.shared_batch else range(config.dedicated_learner, config.ranks)


class Lessons:
    """For one policy."""

    def __init__(self, job: Job, replica: Replica, demos: Demos | None, stage: Stage) -> None:
        self.job, self.imitator, self.policy = job, Imitator(replica, job.config), replica.engine.policy
        self.seed = job.seed(Stream.MINIBATCHES)
        self.logged = demos.examples(self.policy, self.seed) if demos else None
        self.labelled: Examples | None = None
        updates = UPDATES / 2 if job.config.algorithm.replay else UPDATES  # which has far fewer labels
        self.share = updates / len(imitating_ranks(job.config))
        self.updates = int(self.share * stage.cloned) if job.life or job.resumes else 0
        self.undoes = job.index == imitating_ranks(job.config)[0]

    def _keep_labels(self, steps: Steps) -> None:
        if "first_labels" not in steps.extras:
            self.labelled = None
            return
        count, slots = steps.valid.shape
        slots = min(slots, slots * LABELLED_COPIES // self.job.config.num_envs)
        if self.labelled is None:
            rows = min(LABELS // 2, KEPT_BYTES // (8 * self.policy.observations.size)) // slots
            self.labelled = Examples(self.policy, slots, max(rows, 2 * count), self.seed + self.updates)
        labels = np.array([self.policy.actions.from_units(values) for values in steps.extras["first_labels"]])
        columns = steps.observations, labels, steps.actions, steps.starts, steps.valid
        self.labelled.add(*(column[:, :slots] for column in columns))

    def update(self, stage: Stage, steps: Steps) -> list[float]:
        """Returns the losses. Call it once a rollout has been learnt from, since it moves the weights that acted."""
        self._keep_labels(steps)
        if stage.dropped:  # a network that has memorised noise learns worse ever after
            if self.undoes and self.imitator.taught.any():
                self.imitator.undo()
            if self.updates:
                self.imitator.restart(NOISE_WEIGHT)
                self.updates = 0
            return []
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
        losses = []
        for _ in range(count if sources else 0):
            examples = sources[self.updates % len(sources)]
            if not self.updates % 100 or not self.imitator.optimizer.state["step"]:
                self.imitator.fit_noise(examples)
            losses.append(self.imitator.update(examples, steps.normalizer, rate))
            self.updates += 1
        return losses
