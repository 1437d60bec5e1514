# A choice that has become unlikely is no longer tried, so entropy counts for more than with continuous actions.
match: {algo: a3c, trait: discrete}
extends: a3c_small
collector:
  num_steps: 12
network:
  hidden_sizes: [128, 128]
  hidden_size: 64
agent:
  reuse_share: null
  gamma: 0.99
  entropy_coeff: 0.02
  value_coeff: 1
optimizer:
  betas: [0.7, 0.99]
