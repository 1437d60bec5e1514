match: {algo: a2c_v2, env: CartPole-v1}
algo: a2c_v2
env:
  id: CartPole-v1
network:
  activation: tanh
agent:
  gamma: 0.99
  gae_lambda: 0.95
