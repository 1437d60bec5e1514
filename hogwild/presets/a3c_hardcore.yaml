extends: a3c_bipedalwalker
env:
  id: BipedalWalkerHardcore-v3
collector:
  num_envs: 32
agent:
  lr: 8e-4
  lr_min: 1.2e-4
  lr_decay_frames: 10_000_000
  lr_decay_reward: null
  gamma: 0.985
  gae_lambda: 0.8
  action_cost: 0.15
  # Once it can cross the obstacles, the walker should trade some speed for safety.
  termination_cost: 120
eval:
  cpu_share: 0.015
  episodes: 4
  screen_episodes: 20
  average_frames: 300_000
