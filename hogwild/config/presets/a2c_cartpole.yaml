match: {algo: a2c, env: CartPole-v1}
algo: a2c
env:
  id: CartPole-v1
agent:
  activation: tanh
  # Drifting off the track takes over a hundred steps.
  gamma: 0.99
