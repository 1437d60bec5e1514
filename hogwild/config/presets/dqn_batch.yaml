# A step costs far less than an update, so each is replayed only a few times.
match: {algo: dqn, trait: batch}
collector:
  num_envs: 64
replay:
  batch_size: 256
  least_updates: 0.03
eval:
  step_share: null
