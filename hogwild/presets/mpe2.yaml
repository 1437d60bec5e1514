agent:
  # Episodes are cut off after 25 steps. A horizon far beyond that is all bootstrap, and the critic drifts.
  gamma: 0.9
