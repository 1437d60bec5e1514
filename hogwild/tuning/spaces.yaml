# What `tune` searches, by the algorithm's learner. A file for --space has the form of one of these.
a3c: &actor_critic
  agent.gamma: &discount {low: 0.9, high: 0.999, scale: horizon}
  agent.lr: {low: 3e-4, high: 4e-3, scale: log}
  agent.gae_lambda: {low: 0.8, high: 0.98, scale: horizon}
  agent.entropy_coeff: {low: 1e-4, high: 0.05, scale: log}
  collector.num_steps: {low: 8, high: 48, scale: log}
a2c: *actor_critic
ppo:
  agent.gamma: *discount
  agent.lr: {low: 1e-4, high: 3e-3, scale: log}
  agent.gae_lambda: {low: 0.8, high: 0.99, scale: horizon}
  agent.entropy_coeff: {low: 1e-4, high: 0.05, scale: log}
  ppo.num_epochs: {low: 3, high: 16, scale: log}
sac:
  agent.gamma: *discount
  agent.lr: {low: 2e-4, high: 3e-3, scale: log}
  sac.target_noise: {low: 0.05, high: 0.4, scale: log}
  replay.target_rate: {low: 0.003, high: 0.05, scale: log}
  replay.n_steps: [1, 3, 5]
dqn:
  agent.gamma: *discount
  agent.lr: {low: 1e-4, high: 3e-3, scale: log}
  dqn.epsilon: {low: 0.005, high: 0.2, scale: log}
  replay.target_rate: {low: 0.003, high: 0.05, scale: log}
  replay.n_steps: [1, 3, 5]
