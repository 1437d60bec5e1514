# Where states can be counted, a choice may be right in only a few of them, and must be kept alive until those are found.
match: {algo: a3c, trait: countable}
collector:
  num_envs: 16
  num_steps: 12
network:
  hidden_sizes: [192, 128]
  hidden_size: 96
agent:
  lr: 2e-3
  lr_min: 1e-4
  reuse: 2
  gae_lambda: 0.9
  value_lambda: 0.9
  entropy_coeff: 0.003
eval:
  average_frames: 50_000
shaping:
  novelty: 0.1
  log_barrier: 0.02
