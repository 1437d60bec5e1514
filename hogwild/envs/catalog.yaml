# What is known about particular environments.

# EnvPool is a separate implementation of each task. Policies trained in these score the same in Gymnasium.
envpool_transfers: [BipedalWalker-v3, BipedalWalkerHardcore-v3, CarRacing-v3]

# ns-gym's wrappers for the environments that are neither classic control nor MuJoCo.
scenario_wrappers:
  FrozenLakeEnv: NSFrozenLakeWrapper
  CliffWalkingEnv: NSCliffWalkingWrapper

# Standard suites that are known by id alone: the package that provides them, and the extra that installs it.
suites:
  - {ids: ["ALE/*"], package: ale_py, extra: atari, backend: ale, ends_by_itself: true}
  - {ids: ["MiniGrid-*", "BabyAI-*"], package: minigrid, extra: minigrid}
  - ids: ["FetchReach*", "FetchPush*", "FetchSlide*", "FetchPickAndPlace*", "HandReach*", "HandManipulate*", "*Maze_*-v?"]
    package: gymnasium_robotics
    extra: robotics
  - ids: ["tictactoe_v[0-9]", "connect_four_v[0-9]", "chess_v[0-9]", "go_v[0-9]", "leduc_holdem_v[0-9]"]
    package: pettingzoo
    extra: multiagent
    id: "pettingzoo.classic.{id}:env"
