match: {algo: dqn}
algo: dqn
collector:
  num_envs: 1
  num_steps: 8
env:
  warmup_steps: 500
network:
  recurrent: false
  activation: relu
  hidden_sizes: [128, 128]
  value_sizes: []
agent:
  lr: 5e-4
  lr_min: 1e-4
eval:
  episodes: 1
  screen_episodes: 5
  step_share: 0.1
  average_frames: 5000
