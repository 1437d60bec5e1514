"""Keys that have moved to another group. A released key is accepted wherever today's is."""

from typing import Any

_MOVES = {
    ("agent", "network"): (
        "model encoder recurrent hidden_size hidden_sizes value_sizes "
        "separate_critic activation use_layer_norm head log_std_init head_scale"
    ),
    ("agent", "ppo"): ("clip_epsilon kl_coeff kl_target"),
    ("training", "ppo"): ("num_epochs sub_batch_size target_kl"),
    ("replay", "sac"): ("target_noise"),
    ("replay", "dqn"): ("epsilon epsilon_frames"),
    ("env", "shaping"): ("timeout_reward bootstrap_above reward_scale reward_floor forget_below"),
    ("agent", "shaping"): (
        "termination_cost late_termination_cost action_cost waive_on_timeout noise final_noise log_barrier novelty"
    ),
    ("env", "facts"): ("image_peaks mask_source fingerprint"),
}
RENAMED = {f"{old}.{name}": f"{new}.{name}" for (old, new), names in _MOVES.items() for name in names.split()}


def label(key: str) -> str:
    """For an error, whose reader may have typed either name."""
    return key + "".join(f" (or {old})" for old, new in RENAMED.items() if new == key)


class ByKey(dict[str, Any]):
    """A dictionary by today's keys, in which released ones can be looked up too."""

    def __missing__(self, key: str) -> Any:
        if key not in RENAMED:
            raise KeyError(key)
        return self[RENAMED[key]]

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(RENAMED.get(key, key))

    def get(self, key: str, default: Any = None) -> Any:
        return super().get(RENAMED.get(key, key), default)
