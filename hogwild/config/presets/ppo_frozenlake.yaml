match: {algo: ppo, env: FrozenLake-v1}
algo: ppo
env:
  id: FrozenLake-v1
collector:
  total_frames: 196_000
agent:
  gae_lambda: 0.8
  entropy_coeff: 0.02
eval:
  # An episode scores 0 or 1, so telling two policies apart takes many.
  episodes: 200
  screen_episodes: 1000
  solved_episodes: 1000
