"""The learners, by the names that the algorithms' entries use."""

from hogwild.learning.learner import Learner
from hogwild.learning.off_policy.dqn import DQN
from hogwild.learning.off_policy.sac import SAC
from hogwild.learning.on_policy.actor_critic import ActorCritic
from hogwild.learning.on_policy.ppo import PPO

LEARNERS: dict[str, type[Learner]] = {"actor_critic": ActorCritic, "ppo": PPO, "sac": SAC, "dqn": DQN}
