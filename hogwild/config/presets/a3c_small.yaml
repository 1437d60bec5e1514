# Few actions need no large network, and a small one is trained further and more precisely in the same time.
match: {algo: a3c, trait: small}
env:
  centre_reward: true
collector:
  num_envs: 16
  num_steps: 16
  stagger: true
network:
  hidden_sizes: [64]
  hidden_size: 32
  value_sizes: [64]
  head: gaussian
  log_std_init: -0.7
  action_gain: 30
  last_action: true
  row_size: 32
agent:
  lr: 2e-3
  lr_min: 1e-4
  lr_noise: 0.25
  reuse: 2
  reuse_share: 0.12
  gamma: 0.98
  gae_lambda: 0.9
  value_lambda: 0.9
  scale_advantages: true
  entropy_coeff: 0.008
  value_coeff: 3
optimizer:
  betas: [0.5, 0.99]
  max_grad_norm: null
eval:
  average_frames: 50_000
shaping:
  bound_cost: 0.1
