match: {algo: a2c}
algo: a2c
collector:
  total_envs: 16
  num_steps: 8
network:
  recurrent: false
  separate_critic: true
  value_sizes: []
  activation: relu
  head: gaussian
  log_std_init: -0.5
agent:
  gamma: 0.98
  gae_lambda: 1.0
  entropy_coeff: 0.001
optimizer:
  eps: 1e-5
  max_grad_norm: 0.5
