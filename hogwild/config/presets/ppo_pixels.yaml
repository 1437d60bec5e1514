match: {algo: ppo, images: true}
agent:
  separate_critic: false
  hidden_sizes: [256]
  activation: relu
  lr: 4e-4
  lr_min: 4e-5
training:
  num_epochs: 4
