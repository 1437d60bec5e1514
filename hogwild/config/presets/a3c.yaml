match: {algo: a3c}
algo: a3c
collector:
  num_envs: 8
agent:
  value_lambda: 1.0
optimizer:
  max_grad_norm: 5.0
  whiten: true
