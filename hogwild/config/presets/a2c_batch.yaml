match: {algo: a2c, trait: batch}
collector:
  num_envs: 256
agent:
  lr: 3e-3
  lr_min: 1e-4
  normalize_advantages: true
