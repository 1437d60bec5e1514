# Convolutions cost more than a new step does, so each step is seen once.
match: {algo: a3c, images: true, trait: general}
collector: {num_envs: 24}
network: {hidden_sizes: [128], hidden_size: 32, value_sizes: [64]}
agent: {reuse: 0}
