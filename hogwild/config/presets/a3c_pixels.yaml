# A small frame leaves most of the time to the simulator. Two of them show motion, long before an LSTM would learn to.
match: {algo: a3c, trait: pixels}
extends: a3c_general
env: {resize: 48, frame_stack: 2}
network: {hidden_sizes: [128], hidden_size: 64, value_sizes: [64]}
# One action matters little in a video game. A barrier on every choice would keep the policy nearly random, and the
# rewards of a long rollout would drown what that action did.
agent: {barrier_below: 0.5, gae_lambda: 0.7}
