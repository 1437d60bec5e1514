extends: a3c_bipedalwalker
env:
  id: BipedalWalkerHardcore-v3
agent:
  lr: 7e-4
  lr_min: 6e-5
  lr_decay_frames: 22_000_000
eval:
  cpu_share: 0.015
  episodes: 4
  screen_episodes: 20
  average_frames: 300_000
