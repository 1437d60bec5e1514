match: {algo: a2c, env: CartPole-v1}
algo: a2c
env:
  id: CartPole-v1
network:
  activation: tanh
agent:
  # Drifting off the track takes over a hundred steps.
  gamma: 0.99
