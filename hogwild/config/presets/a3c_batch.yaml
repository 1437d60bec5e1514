# Steps are cheap here, so the network's arithmetic is what costs: it is small, and sees each step once.
match: {algo: a3c, trait: batch}
collector:
  num_envs: 256
  num_steps: 8
network:
  hidden_sizes: [64]
  hidden_size: 32
  value_sizes: [32]
  head_scale: 0.25
agent:
  lr: 3e-3
  lr_min: 1e-5
  gamma: 0.98
  gae_lambda: 0.85
  normalize_advantages: true
  entropy_coeff: 0.003
optimizer:
  betas: [0.7, 0.99]
