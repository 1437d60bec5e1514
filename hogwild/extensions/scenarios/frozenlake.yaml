# The ice starts as slippery as Gymnasium's, and firms up over 50 steps. The three numbers are the chances
# of moving as intended, and of slipping to either side.
env: FrozenLake-v1
options:
  initial_prob_dist: [0.3333333333333333, 0.3333333333333333, 0.3333333333333334]
parameters:
  P:
    update:
      type: DistributionLinearInterpolation
      start_dist: [0.3333333333333333, 0.3333333333333333, 0.3333333333333334]
      end_dist: [0.8, 0.1, 0.1]
      T: 50
