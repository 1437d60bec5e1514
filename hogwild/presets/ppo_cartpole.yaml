algo: ppo
env:
  id: CartPole-v1
collector:
  total_frames: 96_000
