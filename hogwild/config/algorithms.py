"""The algorithms, and what each needs. Other code asks an entry, and never compares an algorithm's name."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """Its preset is the one that matches its name."""

    learner: str
    """Its file in `algorithms/`, which has a class of that name in capitals."""
    own_keys: tuple[str, ...] = ()
    """The settings, or their groups, that it uses and some other algorithm does not."""
    local_updates: bool = False
    """Each worker learns from the rollout that it has just collected, with the weights that acted."""
    shared_batch: bool = False
    """The workers fill one batch in shared memory, for a single learner. A seeded run then repeats exactly."""
    minibatches: bool = False
    """An update holds the activations of a minibatch, not those of the whole rollout."""
    replay: bool = False
    """The workers fill a replay buffer, from which a single learner samples while they go on."""
    actions: str | None = None
    """The only kind that it can learn: `continuous` or `discrete`."""
    action_values: bool = False
    """Its critics judge a continuous action, not only the state."""


_ON_POLICY = (
    *("agent.gae_lambda", "agent.value_lambda", "agent.normalize_advantages", "agent.entropy_coeff"),
    *("agent.value_coeff", "network.separate_critic", "shaping.novelty", "shaping.action_cost", "agent.log_barrier"),
    *("agent.scale_advantages", "env.centre_reward", "network.last_action", "network.action_gain"),
    *("network.row_size", "agent.lr_noise", "agent.bound_cost", "agent.barrier_below"),
)
_HOGWILD = (
    "agent.reuse",
    "agent.reuse_share",
    "agent.reuse_clip",
    "agent.vtrace",
    "agent.q_gradient",
    "network.q_sizes",
    "imitation.gamma",
    "agent.noise",
    "agent.hold_noise",
    "agent.final_noise",
    "optimizer.shared",
    "cluster.max_staleness",
)
_SYNCHRONOUS = Algorithm(learner="a2c", own_keys=_ON_POLICY, shared_batch=True)

REGISTRY = {
    "a3c": Algorithm(learner="a3c", own_keys=_ON_POLICY + _HOGWILD, local_updates=True),
    "a2c": _SYNCHRONOUS,
    "a2c_v2": _SYNCHRONOUS,
    "ppo": replace(_SYNCHRONOUS, learner="ppo", own_keys=(*_ON_POLICY, "ppo"), minibatches=True),
    "sac": Algorithm(learner="sac", own_keys=("replay", "sac"), replay=True, actions="continuous", action_values=True),
    "dqn": Algorithm(
        learner="dqn",
        own_keys=("replay", "dqn", "network.separate_critic"),
        replay=True,
        actions="discrete",
    ),
}
FOR_ANY_TASK = tuple(name for name, algorithm in REGISTRY.items() if not algorithm.actions)
"""What `benchmark` compares unless told otherwise."""


def users_of(key: str) -> list[str]:
    """The algorithms that heed a setting."""
    names = {key, key.partition(".")[0]}
    return [name for name, algorithm in REGISTRY.items() if names & set(algorithm.own_keys)] or list(REGISTRY)
