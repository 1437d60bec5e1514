# Every ten steps the torso takes on 10 g, which quadruples its mass over an episode, and gravity grows.
env: Ant-v5
parameters:
  torso_mass:
    schedule: {type: PeriodicScheduler, period: 10}
    update: {type: IncrementUpdate, k: 0.01}
  gravity:
    schedule: {type: PeriodicScheduler, period: 10}
    update: {type: IncrementUpdate, k: -0.05}
