# Where nothing can fail and everything moves slowly, a move pays off hundreds of steps later.
# No run chooses this, since each puts its horizon on trial. It stays for those who name it.
match: {algo: a3c, trait: long_horizon}
collector:
  num_envs: 4
  num_steps: 40
agent:
  gamma: 0.998
  gae_lambda: 0.95
  normalize_advantages: true
