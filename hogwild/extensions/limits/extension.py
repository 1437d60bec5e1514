"""Charges rewards for the limits' costs, at weights that the evaluator steers (the Lagrangian method).

Training's own episodes cannot steer them, since their noise breaks limits that the policy itself keeps.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hogwild.algorithms.collector import Steps
from hogwild.config.schema import Layer
from hogwild.envs.batch import BatchEnv
from hogwild.evaluation.evaluating import SCORE_SHARE
from hogwild.evaluation.play import Episode
from hogwild.extension import Extension
from hogwild.extensions.limits import Settings
from hogwild.extensions.limits.goal import KeptLimit
from hogwild.extensions.limits.limit import limits_of
from hogwild.extensions.limits.meter import CHANGE_COST, MOST_COST, Charged, Meter
from hogwild.nets.normalizer import reward_divisor
from hogwild.shared.state import RECENT_EPISODES

# Rewards that hardly vary are scaled up a great deal, and a weight must be able to outgrow that.
FIRST_WEIGHTS = {"step": 2.0, "sum": 1.0, "smooth": 0.25}
WEIGHT_RANGE = (0.05, 30_000.0)
MOST_HASTE = 3
PROPORTIONAL = 0.7
# A weight's logarithm moves by up to this over a whole run, and by up to that for one look.
GAIN = 25
MOST_STEP = 0.3
# Training aims inside a limit, so that there is room to confirm it: at this share of the breaches that are allowed,
# and at a mean that is this share of the bound away.
BREACH_SHARE = 0.25
CUSHION = 0.08
# Rewards are divided by their spread, which grows as a policy gets worse. Costs would then count for more, and make it
# worse still. So their unit follows that spread up only this slowly.
UNIT_RISE = 0.3
# Greedy episodes steer the weights, so there must be more of those.
STEP_SHARE = 0.3
LOOKS = 60
AVERAGE_FRAMES = 200_000


def pressure(goal: KeptLimit, episodes: Sequence[Episode], progress: float) -> float:
    """From -1 to 1: whether the limit must weigh less or more."""
    limit = goal.limit
    excesses = goal.excesses(episodes)
    if limit.share is None:
        cushion = CUSHION * limit.scale * (excesses.mean() != 0) + 0.15 * excesses.std()
        return float(np.clip(5 * (excesses.mean() + cushion) / limit.scale, -1, 1))
    allowed = (1 - limit.share) * len(episodes)
    # Room in a few episodes undoes a beginner's weight quickly. It says little of rare breaches, so it fades.
    room = max(-excesses.max() / limit.scale - 0.1 - 0.2 * progress, 0)
    return float(np.clip(((excesses > 0).sum() - BREACH_SHARE * allowed) / max(allowed, 1) - 3 * room, -1, 1))


class Limits(Extension):
    name = "limits"
    state_owner = "evaluator"
    needs_real_envs = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.limits = limits_of(settings)
        self.goals = [KeptLimit(limit) for limit in self.limits]
        self.summed = tuple(limit.text for limit in self.limits if limit.kind == "sum")
        self.replayed = {"costs": len(self.limits)}
        self.weights: dict[str, float] = {}
        self.pressures: dict[str, float] = {}
        self.failures: dict[str, int] = {}
        """For each limit, the looks in a row in which no episode kept it."""
        self.frames = 0
        self.unit = math.inf
        self.rollouts = 0
        self.last_noise: dict[Any, np.ndarray] = {}

    def state_dict(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("weights", "pressures", "failures", "frames")}

    def plan(self, planning: Any) -> None:
        found = planning.found
        config = planning.settings()
        earlier = planning.earlier
        if earlier and (earlier.get("limits.rules") or earlier.get("limits.smooth")):
            return
        layer: Layer = {"eval.step_share": config.eval.step_share and STEP_SHARE}
        if not config.algorithm.replay:
            layer |= {"eval.episodes": max(config.eval.episodes, RECENT_EPISODES), "eval.cpu_share": SCORE_SHARE}
        if config.algorithm.shared_batch:
            budget = config.collector.total_frames or 0
            layer["eval.interval_frames"] = max(budget // LOOKS, 2 * config.workers * config.rollout_frames)
        found.require(layer, "greedy episodes steer the limits", config)
        if config.eval.average_frames:
            found.require({"eval.average_frames": AVERAGE_FRAMES}, "steadier weights keep a limit better", config)
        if self.settings.smooth and not config.algorithm.replay:
            found.require({"network.last_action": True}, "a smooth action depends on the last one", config)
        planning.use_own_critic()

    def wrap_training(self, envs: BatchEnv) -> BatchEnv:
        return Charged(envs, self.limits)

    def wrap_scoring(self, envs: BatchEnv) -> BatchEnv:
        return Meter(envs, self.limits)

    def requirements(self) -> list[Any]:
        return self.goals

    def _weights(self) -> dict[str, float]:
        return {limit.text: self.weights.get(limit.text, FIRST_WEIGHTS[limit.kind]) for limit in self.limits}

    def _noise_cost(self, steps: Steps, bound: float) -> np.ndarray:
        """What `--smooth` charges for exploration noise alone. It is refunded, or the policy would stop exploring."""
        policy = steps.algorithm.policy
        codec = policy.actions
        greedy = np.array([policy.actor.choose(outputs) for outputs in steps.outputs])
        noise = (codec.to_units(steps.actions) - codec.to_units(greedy))[..., : codec.continuous]
        change = np.abs(np.diff(noise, axis=0, prepend=self.last_noise.get(policy, noise[:1])))
        self.last_noise[policy] = noise[-1:]
        return np.minimum(CHANGE_COST / bound * change.sum(2) / codec.size, MOST_COST) * (steps.valid & ~steps.starts)

    def change_scaled_rewards(self, steps: Steps) -> None:
        """Weights that add up to over 1 shrink the reward, so that values stay bounded."""
        costs = steps.extras["costs"]
        weights = np.array(list(self._weights().values()))
        if steps.statistics:  # which a batch from a replay buffer lacks
            if not steps.statistics["returns"].count:
                return
            divisor = reward_divisor(steps.statistics["returns"], self.config.env)
            self.rollouts += 1
            self.unit = min(self.unit, divisor)
            self.unit += (divisor - self.unit) * UNIT_RISE / self.rollouts
            if self.settings.smooth:
                costs[..., -1] -= self._noise_cost(steps, self.settings.smooth)
            costs = costs * self.unit / divisor
        steps.rewards = (steps.rewards - costs @ weights) / max(weights.sum(), 1)

    def after_evaluation(self, episodes: list[Episode]) -> dict[str, float]:
        """What training charges for each limit rises while greedy play breaks it, and falls while there is room."""
        controls = self.process.shared.controls()
        self.weights = self._weights()
        metrics = dict[str, float]()
        frames = max(controls.frames, 1)
        elapsed = (frames - self.frames) / frames * (controls.progress or 1)
        self.frames = frames
        # Late in a run, the policy learns too slowly to follow.
        step = min(GAIN * elapsed, MOST_STEP) * (1 - 0.5 * controls.progress)
        for goal in self.goals:
            name = goal.name
            kept = float((goal.excesses(episodes) <= 0).mean())
            self.failures[name] = 0 if kept else self.failures.get(name, 0) + 1
            pressed = pressure(goal, episodes, controls.progress)
            change = step * pressed * min(max(self.failures[name] / 2, 1), MOST_HASTE)
            if goal.limit.share is None:  # a weight that only adds errors up overshoots, so it also answers the latest
                change += PROPORTIONAL * (pressed - self.pressures.get(name, 0))
            self.pressures[name] = pressed
            self.weights[name] = float(np.clip(self.weights[name] * math.exp(change), *WEIGHT_RANGE))
            metrics |= {f"eval/limit/{name}": kept, f"train/weight/{name}": self.weights[name]}
        return metrics
