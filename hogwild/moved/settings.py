"""Keeps `config.agent.hidden_size` and `AgentConfig(hidden_size=8)` working, for each key that has moved."""

import functools
import inspect
from types import ModuleType
from typing import Any

from hogwild.config.renamed import RENAMED

MOVES = RENAMED | {"agent.encoder_code": "network.encoder_code"}
# The arguments that each of these groups took, in order.
ARGUMENTS = {
    "env": (
        "id kwargs wrappers action_mask opponent self_play backend frame_skip frame_stack grayscale resize "
        "keep_obs normalize_obs normalize_images scale_one_hot variance_floor warmup_steps forget_below "
        "freeze_after normalize_reward reward_scale reward_floor timeout_reward bootstrap_above image_peaks "
        "mask_source fingerprint"
    ),
    "agent": (
        "model encoder recurrent hidden_size hidden_sizes value_sizes separate_critic activation use_layer_norm "
        "head log_std_init head_scale lr lr_min lr_decay_frames lr_decay_reward gamma gae_lambda value_lambda "
        "normalize_advantages entropy_coeff action_cost termination_cost late_termination_cost waive_on_timeout "
        "noise novelty log_barrier final_noise value_coeff clip_epsilon kl_coeff kl_target"
    ),
    "training": (
        "num_epochs sub_batch_size target_kl compile max_seconds gpu_ids learner_gpu checkpoint_seconds load "
        "load_rms_data adapt"
    ),
    "replay": (
        "size batch_size updates_per_step least_updates most_updates n_steps target_rate hindsight target_noise "
        "epsilon epsilon_frames"
    ),
}


def _forward(schema: ModuleType, key: str) -> property:
    group, name = key.split(".")

    def home(section: Any) -> Any:
        # A group that is in no config yet keeps such values in one of its own.
        if "_config" not in vars(section):
            section._config = schema.Config()
        return getattr(section._config, group)

    return property(lambda self: getattr(home(self), name), lambda self, value: setattr(home(self), name, value))


def _take_arguments(section: type[Any], released: list[str], names: list[str]) -> None:
    @functools.wraps(create := section.__init__)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        keywords |= zip(released[: len(arguments)], arguments, strict=True)
        self._given = {name: keywords.pop(name) for name in names if name in keywords}
        create(self, **keywords)
        for name, value in self._given.items():
            setattr(self, name, value)

    order, kind = dict.fromkeys([*released, *section.__dataclass_fields__]), inspect.Parameter.POSITIONAL_OR_KEYWORD
    section.__init__, section.__signature__ = (
        __init__,
        inspect.Signature([inspect.Parameter(name, kind) for name in order]),
    )


def add_old_attributes(schema: ModuleType) -> None:
    groups = {key.partition(".")[0] for key in MOVES}
    for group in groups:
        section = schema.Config.__dataclass_fields__[group].type
        names = [key.partition(".")[2] for key in MOVES if key.startswith(f"{group}.")]
        for name in names:
            setattr(section, name, _forward(schema, MOVES[f"{group}.{name}"]))
        _take_arguments(section, ARGUMENTS[group].split(), names)

    @functools.wraps(create := schema.Config.__init__)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        create(self, *arguments, **keywords)
        for section in (getattr(self, group) for group in groups):
            section._config = self
            while section._given:
                setattr(section, *section._given.popitem())

    schema.Config.__init__ = __init__
