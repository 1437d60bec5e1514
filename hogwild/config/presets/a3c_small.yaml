# Few continuous actions need no large network, and a small one is trained further in the same time.
match: {algo: a3c, trait: small}
extends: a3c_general
collector: {num_envs: 16}
network: {hidden_sizes: [64], hidden_size: 32, value_sizes: [64]}
agent: {reuse_share: 0.12}
