"""`progress`, the one number from 0 to 1 that every schedule reads, and what follows from it."""

import math

from hogwild.config.schema import Config

REWARD_MEMORY = 0.1
SHORT_MEMORY = 40_000
# Statistics that have grown this far belong to a trained policy, whatever the latest returns. After a resume or a
# load those are misleading, since the first episodes to end are the failures.
SETTLED_SAMPLES = 2 * SHORT_MEMORY


def progress_at(config: Config, frames: int, seconds: float, recent_return: float | None, saved: float = 0.0) -> float:
    """The share spent of `lr_decay_frames`, or else of the budget. A resumed run never goes below what it `saved`."""
    agent = config.agent
    if horizon := agent.lr_decay_frames or config.collector.total_frames:
        progress = frames / horizon
    else:
        progress = seconds / (config.training.max_seconds or math.inf)
    if agent.lr_decay_reward and recent_return is not None:
        # A run that is stuck needs its large steps, and none of the costs that are phased in, to get out.
        progress = min(progress, max(recent_return, 0) / agent.lr_decay_reward)
    elif agent.lr_decay_reward and saved:
        progress = saved
    return min(max(progress, saved), 1.0)


def budget_share(config: Config, frames: int, seconds: float) -> float:
    shares = frames / (config.collector.total_frames or math.inf), seconds / (config.training.max_seconds or math.inf)
    return min(max(shares), 1.0)


def statistics_memory(config: Config, count: float, recent_return: float | None) -> float:
    """The most samples that statistics of `count` samples may weigh like. A beginner's are soon forgotten."""
    if (bar := config.shaping.forget_below) is None or count >= SETTLED_SAMPLES:
        return math.inf
    return SHORT_MEMORY if recent_return is None or recent_return < bar else math.inf


def reward_memory(config: Config, frames: int) -> float:
    """The same for the statistics of returns. With the last tenth of the run, a beginner's huge costs fade."""
    if not config.centres_rewards:
        return math.inf
    return max(REWARD_MEMORY * frames, config.rollout_frames) / config.env.frame_skip
