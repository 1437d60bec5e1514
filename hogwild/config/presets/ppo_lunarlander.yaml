match: {algo: ppo, env: LunarLanderContinuous-v3}
algo: ppo
env:
  id: LunarLanderContinuous-v3
collector:
  num_steps: 128
  total_frames: 990_000
agent:
  gamma: 0.995
network:
  log_std_init: -0.5
ppo:
  sub_batch_size: 256
