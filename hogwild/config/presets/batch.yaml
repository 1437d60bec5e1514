# A batched simulator plays hundreds of episodes in the time of one.
match: {trait: batch}
env:
  warmup_steps: 4096
eval:
  episodes: 64
  screen_episodes: 256
