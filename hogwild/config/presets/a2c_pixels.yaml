match: {algo: a2c, images: true}
network:
  separate_critic: false
  hidden_sizes: [128]
agent:
  lr: 5e-4
  entropy_coeff: 0.01
