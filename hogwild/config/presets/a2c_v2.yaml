match: {algo: a2c_v2}
extends: a2c
algo: a2c_v2
collector:
  num_steps: 16
agent:
  gae_lambda: 0.9
  lr: 1.5e-3
  lr_min: 1e-4
