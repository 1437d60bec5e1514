match: {algo: ppo, images: true}
network:
  separate_critic: false
  hidden_sizes: [256]
  activation: relu
agent:
  lr: 4e-4
  lr_min: 4e-5
ppo:
  num_epochs: 4
