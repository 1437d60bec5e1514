agent:
  hidden_sizes: [128]
  lr: 5e-4
