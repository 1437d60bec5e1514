# What is known about particular environments.

# EnvPool is a separate implementation of each task. Policies trained in these score the same in Gymnasium.
envpool_transfers: [BipedalWalker-v3, BipedalWalkerHardcore-v3, CarRacing-v3]

# ns-gym's wrappers for the environments that are neither classic control nor MuJoCo.
scenario_wrappers:
  FrozenLakeEnv: NSFrozenLakeWrapper
  CliffWalkingEnv: NSCliffWalkingWrapper
