match: {algo: a3c, images: true}
network:
  hidden_sizes: [128]
agent:
  lr: 5e-4
