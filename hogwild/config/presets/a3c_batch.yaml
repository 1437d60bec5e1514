# Steps are cheap here, so the network's arithmetic is what costs: it is small, and sees each step once.
match: {algo: a3c, trait: batch}
extends: a3c_small
collector:
  num_envs: 128
agent:
  lr: 3e-3
  reuse: 0
  value_coeff: 1.5
eval:
  average_frames: 100_000
