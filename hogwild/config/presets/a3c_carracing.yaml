# One frame hardly moves the car, so an action lasts four. An episode takes seconds, so the evaluator plays few.
match: {algo: a3c, env: CarRacing-v3}
env: {frame_skip: 4, grayscale: true}
network: {action_gain: 0}
# Noise brakes and steers too, so a policy that has not learnt without it drives badly when it is greedy.
agent: {gamma: 0.97, lr: 1.5e-3, reuse: 3, entropy_coeff: 0, final_noise: 0.15, value_lambda: 0.8}
eval: {episodes: 2, screen_episodes: 4}
