match: {algo: ppo}
algo: ppo
collector:
  total_envs: 16
  num_steps: 64
network:
  recurrent: false
  separate_critic: true
  value_sizes: []
  activation: tanh
  head: gaussian
agent:
  lr: 1e-3
  lr_min: 1e-4
  normalize_advantages: true
  entropy_coeff: 0.003
optimizer:
  eps: 1e-5
  max_grad_norm: 0.5
ppo:
  num_epochs: 8
  sub_batch_size: 128
  target_kl: 0.03
