"""The algorithms, and what each needs. Other code asks an entry, and never compares an algorithm's name."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Its preset is the one that matches its name."""

    learner: str
    """A name in learning.registry.LEARNERS."""
    store: str
    """A name in shared.stores.STORES."""
    local_updates: bool = False
    """Each worker learns from the rollout that it has just collected, with the weights that acted."""
    shared_batch: bool = False
    """The workers fill one batch in shared memory, for a single learner."""
    repeatable: bool = False
    """A seeded run repeats exactly, so nothing that it learns may depend on the evaluator's pace."""
    minibatches: bool = False
    """An update holds the activations of a minibatch, not those of the whole rollout."""


REGISTRY = {
    "a3c": Algorithm(learner="actor_critic", store="hogwild", local_updates=True),
    "a2c": Algorithm(learner="actor_critic", store="synchronous", shared_batch=True, repeatable=True),
    "a2c_v2": Algorithm(learner="actor_critic", store="synchronous", shared_batch=True, repeatable=True),
    "ppo": Algorithm(learner="ppo", store="synchronous", shared_batch=True, repeatable=True, minibatches=True),
}
