# A3C as Mnih et al. (2016) give it, in their Algorithm S3. Name it with --config-name.
algo: a3c
env:
  normalize_obs: false
  normalize_reward: false
collector:
  num_envs: 1
  num_steps: 5
agent:
  lr: 7e-4
  lr_min: 0
  lr_decay_frames: null
  lr_decay_reward: null
  gamma: 0.99
  # Both make n-step returns.
  gae_lambda: 1.0
  value_lambda: 1.0
  entropy_coeff: 0.01
  # The squared error is not halved there.
  value_coeff: 2
  reuse: 0
  final_noise: 1.0
optimizer:
  name: RMSprop
  shared: true
  alpha: 0.99
  eps: 1e-5
  max_grad_norm: null
  whiten: false
training:
  adapt: false
eval:
  average_frames: 0
# The walkers' presets would turn these on.
shaping:
  timeout_reward: null
  bootstrap_above: null
  reward_scale: 1.0
  reward_floor: null
  termination_cost: 0
  late_termination_cost: null
  action_cost: 0
  waive_on_timeout: false
