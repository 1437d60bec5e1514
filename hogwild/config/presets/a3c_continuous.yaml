# Several continuous actions need a deeper network and a longer horizon, and their steps are worth learning from again.
match: {algo: a3c, trait: continuous}
extends: a3c_small
collector:
  num_envs: 8
network:
  hidden_sizes: [128, 96]
  hidden_size: 48
  value_sizes: [96]
  log_std_init: -0.3
agent:
  reuse_clip: 0.3
  reuse_share: null
  gamma: 0.99
  gae_lambda: 0.85
  entropy_coeff: 0.001
