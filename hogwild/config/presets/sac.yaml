match: {algo: sac}
algo: sac
collector:
  num_envs: 1
  num_steps: 8
env:
  warmup_steps: 500
network:
  recurrent: false
  activation: relu
  hidden_sizes: [128, 128]
  value_sizes: [128, 128]
  head: squashed
  log_std_init: -0.5
agent:
  lr: 1e-3
  lr_min: 3e-4
eval:
  episodes: 1
  screen_episodes: 5
  step_share: 0.1
  average_frames: 2000
