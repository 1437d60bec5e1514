match: {algo: ppo, env: CartPole-v1}
algo: ppo
env:
  id: CartPole-v1
collector:
  total_frames: 96_000
