match: {algo: a3c, images: true}
agent:
  hidden_sizes: [128]
  lr: 5e-4
