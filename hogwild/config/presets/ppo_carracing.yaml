match: {algo: ppo, env: CarRacing-v3}
algo: ppo
env:
  id: CarRacing-v3
  scale_images: false
  grayscale: true
  resize: 48
  frame_skip: 4
  frame_stack: 3
collector:
  total_envs: 16
  num_steps: 64
  total_frames: 990_000
agent:
  gamma: 0.97
  gae_lambda: 0.9
  entropy_coeff: 0.0
network:
  log_std_init: -0.3
ppo:
  num_epochs: 6
  target_kl: 0.05
eval:
  interval_frames: 250_000
  episodes: 2
  screen_episodes: 4
