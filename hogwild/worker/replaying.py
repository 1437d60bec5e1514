"""The two ends of the replay buffers, which the workers fill and the learner of SAC or DQN samples."""

from collections.abc import Callable

from hogwild.envs.goals import GoalReward, goal_parts
from hogwild.envs.masks import attribute
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.learning.off_policy.feeding import BufferFeeder
from hogwild.learning.off_policy.hindsight import Hindsight
from hogwild.learning.off_policy.transitions import TransitionSampler
from hogwild.model import Policy
from hogwild.shared.job import Job
from hogwild.shared.replay_file import open_buffers
from hogwild.utils import Stream


def feeders(job: Job) -> dict[str, BufferFeeder]:
    buffers = open_buffers(job.replay_path, job.specs, job.config)
    return {name: BufferFeeder(buffer, job.index - 1) for name, buffer in buffers.items()}


def samplers(
    job: Job, policies: dict[str, Policy], open_env: Callable[[], MultiAgentEnv]
) -> dict[str, TransitionSampler]:
    config, seed, found = job.config, job.seed(Stream.MINIBATCHES), {}
    for name, buffer in open_buffers(job.replay_path, job.specs, config).items():
        observations, hindsight = policies[name].observations, None
        has_goals = config.replay.hindsight and goal_parts(observations)
        if has_goals and attribute(env := open_env().adapter.first, "compute_reward"):
            hindsight = Hindsight(observations, GoalReward(env), config)
        found[name] = sampler = TransitionSampler(buffer, observations.size, config, seed, hindsight)
        if job.demos and job.demos.rewards is not None:
            logged = job.demos.buffer(policies[name], config)
            sampler.demonstrations = TransitionSampler(logged, observations.size, config, seed + 1, None)
    return found
