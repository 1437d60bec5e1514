"""Keys that have moved to another group, or whose mechanism has gone. Both kinds are still accepted."""

RETIRED = ("collector.episode_growth", "collector.overlap", "training.on_trial", "training.compile")

_MOVES = {
    ("agent", "network"): (
        "model encoder recurrent hidden_size hidden_sizes value_sizes "
        "separate_critic activation use_layer_norm head log_std_init head_scale"
    ),
    ("agent", "ppo"): "clip_epsilon kl_coeff kl_target",
    ("training", "ppo"): "num_epochs sub_batch_size target_kl",
    ("replay", "sac"): "target_noise",
    ("replay", "dqn"): "epsilon epsilon_frames",
    ("env", "shaping"): "timeout_reward bootstrap_above reward_scale reward_floor forget_below",
    ("agent", "shaping"): "termination_cost late_termination_cost action_cost waive_on_timeout novelty",
    ("shaping", "agent"): "noise final_noise log_barrier bound_cost",
    ("env", "facts"): "image_peaks mask_source fingerprint",
}
RENAMED = {f"{old}.{name}": f"{new}.{name}" for (old, new), names in _MOVES.items() for name in names.split()}
