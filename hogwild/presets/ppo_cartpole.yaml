algo: ppo
env:
  id: CartPole-v1
collector:
  total_frames: 96_000
agent:
  gamma: 0.98
  gae_lambda: 0.9
