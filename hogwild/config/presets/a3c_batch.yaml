# Steps are cheap here, so the network's arithmetic is what costs: it is small, and sees each step once.
match: {algo: a3c, trait: batch}
env:
  centre_reward: true
collector:
  num_envs: 128
  num_steps: 16
network:
  hidden_sizes: [64]
  hidden_size: 32
  value_sizes: [64]
  head: gaussian
  log_std_init: -0.7
  last_action: true
  row_size: 32
agent:
  lr: 3e-3
  lr_min: 1e-5
  gamma: 0.98
  gae_lambda: 0.9
  value_lambda: 0.9
  scale_advantages: true
  entropy_coeff: 0.005
  value_coeff: 8
optimizer:
  betas: [0.5, 0.99]
  max_grad_norm: null
eval:
  average_frames: 100_000
