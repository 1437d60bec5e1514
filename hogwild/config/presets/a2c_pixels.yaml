match: {algo: a2c, images: true}
agent:
  separate_critic: false
  hidden_sizes: [128]
  lr: 5e-4
  entropy_coeff: 0.01
