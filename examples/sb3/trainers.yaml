sb3_ppo:
  command: >-
    {python} {here}/train.py ppo --env {env} --timesteps {timesteps} --seed {seed} --logdir {run_dir}
    --eval-episodes {eval_episodes} --eval-interval {eval_interval}
  tags:
    eval_reward: eval/mean_reward
    train_reward: rollout/ep_rew_mean
    policy_loss: train/policy_gradient_loss
    value_loss: train/value_loss
    entropy: -train/entropy_loss
