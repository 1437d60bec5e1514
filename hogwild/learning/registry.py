"""The learners, by the names that the algorithms' entries use."""

from hogwild.learning.actor_critic import ActorCritic
from hogwild.learning.learner import Learner
from hogwild.learning.ppo import PPO

LEARNERS: dict[str, type[Learner]] = {"actor_critic": ActorCritic, "ppo": PPO}
