match: {env: "mpe2.*"}
agent:
  # Episodes are cut off after 25 steps. A horizon far beyond that is all bootstrap, and the critic drifts.
  gamma: 0.9
