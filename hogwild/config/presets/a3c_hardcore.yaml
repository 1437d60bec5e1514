match: {algo: a3c, env: BipedalWalkerHardcore-v3}
extends: a3c_bipedalwalker
env:
  id: BipedalWalkerHardcore-v3
  freeze_after: null
collector:
  num_envs: 32
network:
  head_scale: 1.0
agent:
  lr: 8e-4
  lr_min: 6e-5
  lr_decay_frames: 10_000_000
  lr_decay_reward: null
  gamma: 0.98
  gae_lambda: 0.8
  entropy_coeff: 0.01
  final_noise: 1.0
optimizer:
  betas: [0.9, 0.999]
eval:
  cpu_share: 0.015
  episodes: 4
  screen_episodes: 20
  patience: 1.5
  average_frames: 300_000
shaping:
  reward_floor: -15
  action_cost: 0.25
  termination_cost: 125
  late_termination_cost: 300
  waive_on_timeout: false
