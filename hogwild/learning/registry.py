"""The learners, by the names that the algorithms' entries use."""

from hogwild.learning.actor_critic import ActorCritic
from hogwild.learning.dqn import DQN
from hogwild.learning.learner import Learner
from hogwild.learning.ppo import PPO
from hogwild.learning.sac import SAC

LEARNERS: dict[str, type[Learner]] = {"actor_critic": ActorCritic, "ppo": PPO, "sac": SAC, "dqn": DQN}
