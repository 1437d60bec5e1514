# One frame hardly moves the car, so an action lasts four. An episode takes seconds, so the evaluator plays few.
match: {algo: a3c, env: CarRacing-v3}
env: {frame_skip: 4, grayscale: true}
# Gymnasium's steps are slow, but training is in EnvPool. So it keeps a full batch, and averages many weights.
collector: {num_envs: 8, num_steps: 16}
network: {action_gain: 0}
agent: {gamma: 0.97, lr: 1.5e-3, reuse: 3, entropy_coeff: 0, value_lambda: 0.8}
eval: {episodes: 2, screen_episodes: 4, average_frames: 100_000}
