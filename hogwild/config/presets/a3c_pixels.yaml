# A few pixels decide, so their weights need large steps, and choices must stay open until those are found.
match: {algo: a3c, images: true, trait: discrete}
collector:
  num_envs: 32
network:
  hidden_sizes: [128]
  hidden_size: 32
  skip_connection: true
agent:
  lr: 6e-3
  reuse: 0
  gae_lambda: 0.7
  value_lambda: 0.7
  entropy_coeff: 0.2
