# A small frame leaves most of the time to the simulator. Two of them show motion, long before an LSTM would learn to.
match: {algo: a3c, trait: pixels}
extends: a3c_general
env: {resize: 48, frame_stack: 2}
network: {hidden_sizes: [128], hidden_size: 64, value_sizes: [64]}
# Where one action matters as little as in a video game, the usual barrier would keep the policy nearly random.
agent: {reuse: 1, log_barrier: 0.01}
