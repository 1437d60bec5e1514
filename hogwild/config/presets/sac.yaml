match: {algo: sac}
algo: sac
collector:
  num_envs: 1
  num_steps: 4
env:
  warmup_steps: 500
agent:
  recurrent: false
  activation: relu
  hidden_sizes: [128, 128]
  value_sizes: [128, 128]
  use_layer_norm: true
  head: squashed
  log_std_init: -0.5
  lr: 1e-3
eval:
  episodes: 1
  screen_episodes: 5
  step_share: 0.1
