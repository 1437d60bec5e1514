# At the MLP's learning rate and price of torque, this encoder learns a gait that often falls.
match: {algo: a3c, env: BipedalWalker-v3, model: CONV}
extends: a3c_bipedalwalker
env:
  frame_skip: 2
network:
  model: CONV
agent:
  lr: 1.2e-3
  lr_min: 1.5e-4
  lr_decay_frames: 400_000
shaping:
  action_cost: 0.3
