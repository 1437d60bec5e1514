# The pole gets heavier at every step, and gravity wanders at every third.
env: CartPole-v1
parameters:
  masspole:
    update: {type: IncrementUpdate, k: 0.1}
  gravity:
    schedule: {type: PeriodicScheduler, period: 3}
    update: {type: BoundedRandomWalk, mu: 0, sigma: 1, lo: 1, hi: 30}
