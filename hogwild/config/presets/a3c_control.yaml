# Several continuous actions with the bounded head, which the walkers' presets and format 2's models have.
match: {algo: a3c, trait: control}
collector:
  num_envs: 8
  num_steps: 12
network:
  hidden_sizes: [192, 128]
  hidden_size: 96
  value_sizes: [128]
  head_scale: 0.25
agent:
  lr: 2.4e-3
  lr_min: 2.6e-4
  reuse: 2
  reuse_clip: 0.3
  gamma: 0.99
  gae_lambda: 0.8
  value_coeff: 0.4
  entropy_coeff: 0.001
optimizer:
  betas: [0.7, 0.99]
  amsgrad: true
  amsgrad_mix: 0.5
  max_grad_norm: null
eval:
  average_frames: 50_000
shaping:
  # Loud noise is best survived with large actions, which cost reward.
  final_noise: 0.55
