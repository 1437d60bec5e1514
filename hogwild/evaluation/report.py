"""What the evaluator tells the log about one look."""

import numpy as np

from hogwild.evaluation.episodes import Episode, info_means
from hogwild.evaluation.runner import EpisodeRunner
from hogwild.shared.messages import Evaluated
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.score import Evaluation


def report(runner: EpisodeRunner, snapshot: Checkpoint, episodes: list[Episode], evaluation: Evaluation) -> Evaluated:
    metrics = {
        "eval/reward_sum": evaluation.mean,
        "eval/reward_std": evaluation.std,
        "eval/episode_length": float(np.mean([episode.length for episode in episodes])),
        "eval/episodes": evaluation.episodes,
        "eval/failure_share": evaluation.failures / evaluation.episodes,
        "eval/solved": int(evaluation.solved),
        "eval/snapshot_steps": snapshot.counters.steps,
        "eval/snapshot_seconds": round(snapshot.counters.seconds, 3),
    }
    metrics |= {"eval/capped_episodes": evaluation.capped} if evaluation.capped else {}
    if baseline := runner.baseline_score:
        metrics |= {"baseline/reward_mean": baseline.mean} | (
            {"eval/lead": evaluation.lead[0]} if evaluation.lead else {}
        )
    metrics |= {f"eval/limit/{name}": kept.kept / kept.episodes for name, kept in evaluation.limits.items()}
    metrics |= {f"eval/info/{key}": mean for key, mean in info_means(episodes).items()}
    for name, spec in runner.job.specs.items() if len(runner.job.specs) > 1 else ():
        own = [reward for item in episodes for agent, reward in item.agent_rewards.items() if agent in spec.agents]
        if own:
            metrics[f"eval/{name}/reward_sum"] = float(np.mean(own))
    tallies, runner.eval_envs.tallies = runner.eval_envs.tallies.values(), {}
    actions = [dimension for tally in tallies for dimension in tally.dimensions()]
    return Evaluated(snapshot.counters.steps, evaluation, metrics, actions)
