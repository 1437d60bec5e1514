# How A3C learns any task that has no preset of its own. The presets that extend this one change sizes and reuse.
match: {algo: a3c, trait: general}
env:
  centre_reward: true
collector:
  num_envs: 8
  num_steps: 16
  stagger: true
network:
  hidden_sizes: [128, 96]
  hidden_size: 48
  value_sizes: [96]
  skip_connection: true
  head: gaussian
  log_std_init: -0.5
  action_gain: 30
  last_action: true
  row_size: 32
agent:
  lr: 3e-3
  lr_min: 1e-4
  lr_noise: 0.25
  reuse: 2
  reuse_clip: 0.3
  gamma: 0.99
  gae_lambda: 0.85
  value_lambda: 0.95
  scale_advantages: true
  entropy_coeff: 0.003
  value_coeff: 2
  hold_noise: 10
  final_noise: 0.5
  log_barrier: 0.2
  bound_cost: 0.1
optimizer:
  betas: [0.6, 0.99]
  max_grad_norm: null
eval:
  average_frames: 50_000
