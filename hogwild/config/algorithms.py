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
    replay: bool = False
    """The workers fill a replay buffer, from which a single learner samples while they go on."""
    actions: str | None = None
    """The only kind that it can learn: `continuous` or `discrete`."""
    action_values: bool = False
    """Its critics judge a continuous action, not only the state."""


REGISTRY = {
    "a3c": Algorithm(learner="actor_critic", store="hogwild", local_updates=True),
    "a2c": Algorithm(learner="actor_critic", store="synchronous", shared_batch=True, repeatable=True),
    "a2c_v2": Algorithm(learner="actor_critic", store="synchronous", shared_batch=True, repeatable=True),
    "ppo": Algorithm(learner="ppo", store="synchronous", shared_batch=True, repeatable=True, minibatches=True),
    "sac": Algorithm(learner="sac", store="replay", replay=True, actions="continuous", action_values=True),
    "dqn": Algorithm(learner="dqn", store="replay", replay=True, actions="discrete"),
}
FOR_ANY_TASK = tuple(name for name, algorithm in REGISTRY.items() if not algorithm.actions)
"""What `benchmark` compares unless told otherwise."""
