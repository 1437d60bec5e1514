extends: a3c_bipedalwalker
env:
  id: BipedalWalkerHardcore-v3
collector:
  num_envs: 32
agent:
  lr: 8e-4
  lr_min: 4e-5
  lr_decay_frames: 16_000_000
  gamma: 0.975
  gae_lambda: 0.75
  action_cost: 0.06
  # Once it can cross the obstacles, the walker should trade some speed for safety.
  termination_cost: 40
optimizer:
  whiten: true
eval:
  cpu_share: 0.015
  episodes: 4
  screen_episodes: 20
  average_frames: 300_000
