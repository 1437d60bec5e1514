match: {algo: dqn, images: true}
network:
  hidden_sizes: [128]
agent:
  lr: 3e-4
replay:
  size: 100_000
  batch_size: 32
  least_updates: 0.25
