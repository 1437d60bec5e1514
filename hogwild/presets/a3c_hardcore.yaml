extends: a3c_bipedalwalker
env:
  id: BipedalWalkerHardcore-v3
agent:
  action_cost: 0.06
  lr: 6e-4
  lr_min: 6e-5
  lr_decay_frames: 20_000_000
eval:
  cpu_share: 0.015
  episodes: 4
  screen_episodes: 20
  average_frames: 300_000
