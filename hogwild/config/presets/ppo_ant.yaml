match: {algo: ppo, env: Ant-v5}
algo: ppo
env:
  id: Ant-v5
  # The rest are contact forces, which are mostly noise to a learner.
  keep_obs: 27
collector:
  total_envs: 32
  num_steps: 128
  total_frames: 4_990_000
network:
  hidden_sizes: [128, 128]
  log_std_init: -1.0
agent:
  lr: 5e-4
  lr_min: 2e-5
  entropy_coeff: 0.0
ppo:
  num_epochs: 6
  sub_batch_size: 512
eval:
  interval_frames: 250_000
  screen_episodes: 12
