# Steps are cheap here, so the network's arithmetic is what costs: it is small, and sees each step once.
match: {algo: a3c, trait: batch}
extends: a3c_small
collector: {num_envs: 256}
network: {hidden_size: 16}
agent: {reuse: 0}
eval: {average_frames: 100_000}
