# Convolutions cost more than a step of a grid game does, so each step is seen once. That one update is then a larger
# one, and leans more on the critic, whose targets are less noisy than the rewards of a long rollout.
match: {algo: a3c, trait: planes}
extends: a3c_general
collector: {num_envs: 24}
network: {hidden_sizes: [128], hidden_size: 32, value_sizes: [64]}
agent: {reuse: 0, lr: 6e-3, gae_lambda: 0.65, value_lambda: 0.65}
