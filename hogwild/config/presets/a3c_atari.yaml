# The LSTM sees motion, and most of a frame is background, which standardising takes away.
match: {algo: a3c, env: "ALE/* ale_py:ALE/*", images: true}
env:
  resize: 42
  frame_stack: 1
  normalize_images: true
  variance_floor: 1e-3
  warmup_steps: 4000
  freeze_after: 50_000
collector:
  num_envs: 16
  num_steps: 16
network:
  hidden_sizes: [128]
  hidden_size: 128
  value_sizes: []
agent:
  lr: 1e-3
  lr_min: 1e-4
  gae_lambda: 0.9
  value_lambda: 0.9
eval:
  episodes: 1
  screen_episodes: 8
  average_frames: 50_000
