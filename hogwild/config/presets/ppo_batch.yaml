match: {algo: ppo, trait: batch}
env:
  centre_reward: true
collector:
  num_envs: 256
  num_steps: 32
network:
  log_std_init: -1.0
  row_size: 32
agent:
  lr: 3e-3
  lr_min: 1e-4
  gamma: 0.98
  gae_lambda: 0.85
ppo:
  num_epochs: 2
  sub_batch_size: 2048
