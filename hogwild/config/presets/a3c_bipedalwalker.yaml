match: {algo: a3c, env: BipedalWalker-v3}
algo: a3c
env:
  id: BipedalWalker-v3
  frame_skip: 2
  variance_floor: 1e-4
  # A gait relies on small differences between its inputs, and falls over if their scaling drifts.
  freeze_after: 50_000
  normalize_reward: false
collector:
  num_envs: 16
  num_steps: 10
network:
  hidden_sizes: [320, 160]
  hidden_size: 160
  value_sizes: [160]
  head_scale: 0.25
agent:
  lr: 2.4e-3
  lr_min: 2.6e-4
  gae_lambda: 0.8
  value_coeff: 0.4
  entropy_coeff: 0.001
  gamma: 0.98
  lr_decay_frames: 290_000
  lr_decay_reward: 240
  # Loud noise is best survived with large actions, which cost reward.
  final_noise: 0.55
optimizer:
  betas: [0.7, 0.99]
  amsgrad: true
  amsgrad_mix: 0.5
  max_grad_norm: null
eval:
  average_frames: 50_000
  episodes: 1
  screen_episodes: 4
  # A marginal snapshot takes longer to confirm than a better one takes to train.
  patience: 4
shaping:
  forget_below: 0
  reward_scale: 1.5
  # A fall at its full price teaches a beginner to stand still or to crawl.
  reward_floor: -4
  # Standing still until the time limit is as bad as falling.
  timeout_reward: -100
  # The walker cannot see the end of the course coming, so reaching it is no ending to learn from.
  bootstrap_above: -50
  action_cost: 0.42
  termination_cost: 40
  # Once it runs, the walker should trade some speed for safety. Any sooner, and it settles on a slow gait.
  late_termination_cost: 160
  # These costs would otherwise hold one seed in five in a gait too slow to finish the course.
  waive_on_timeout: true
