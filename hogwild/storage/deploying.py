"""A model as it is deployed: without what only its critic read."""

import itertools
from dataclasses import replace

from hogwild.envs.spaces import ObservationCodec, leaves, size_of
from hogwild.envs.spaces.critic_only import actor_columns, actor_space
from hogwild.envs.spaces.signals import signal_names
from hogwild.model import new_policy
from hogwild.storage.checkpoint import Checkpoint


def for_deployment(model: Checkpoint) -> Checkpoint:
    """It acts alike, and asks for nothing in `env.critic_only`. Its critic is then untrained, so never save it."""
    earlier = model.config
    if not earlier.env.critic_only:
        return model
    # With those entries there, images were not all that was seen, and so were not standardised pixel by pixel.
    config = replace(earlier, env=replace(earlier.env, critic_only=[], normalize_images=False))
    policies = {}
    for name, saved in model.policies.items():
        spec = replace(saved.spec, observation_space=actor_space(saved.spec.observation_space, earlier))
        columns = actor_columns(*(ObservationCodec(item.observation_space, config) for item in (saved.spec, spec)))
        names = signal_names(saved.spec.observation_space, "observation", earlier.facts)
        shown = dict(leaves(spec.observation_space))
        kept = [route in shown for route, leaf in leaves(saved.spec.observation_space) for _ in range(size_of(leaf))]
        if earlier.facts.observation_names:
            config.facts = replace(earlier.facts, observation_names=[*itertools.compress(names, kept)])
        moments = saved.observations
        measured, ranged = (columns[columns < size] for size in (len(moments.mean), moments.ranges.shape[2]))
        moments = replace(
            moments, mean=moments.mean[measured], var=moments.var[measured], ranges=moments.ranges[..., ranged]
        )
        blank = new_policy(spec, config, 0).state_dict()
        critics = "critic", "twins", "action_critics"
        weights = {key: item if key.startswith(critics) else saved.weights[key] for key, item in blank.items()}
        policies[name] = replace(saved, spec=spec, weights=weights, observations=moments)
    return replace(model, config=config, policies=policies)
