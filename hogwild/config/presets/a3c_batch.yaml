# Steps are cheap here, so the network's arithmetic is what costs: it is small, and sees each step once.
match: {algo: a3c, trait: batch}
extends: a3c_small
collector: {num_envs: 160}
# A large batch shows the cost of noise so clearly that a fast gain would silence an action before its use is found.
network: {hidden_size: 16, action_gain: 3}
agent: {reuse: 0}
eval: {average_frames: 100_000}
