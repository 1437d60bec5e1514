"""Tells a run whose time goes to a slow simulator which algorithm needs fewer steps."""

import time

from hogwild.config.algorithms import REGISTRY
from hogwild.learning.collector import Collector

WATCHED_SECONDS, SLOW_SHARE, SLOW_STEP_SECONDS = 3, 0.8, 0.002


class SlowStepAdvice:
    def __init__(self, collector: Collector) -> None:
        self.collector, self.began, self.given = collector, time.perf_counter(), False

    def take_notices(self) -> list[str]:
        """At most once, when it is clear where the time goes."""
        if self.given or (seconds := time.perf_counter() - self.began) < WATCHED_SECONDS:
            return []
        self.given, spent = True, self.collector.step_seconds
        kinds = {writer.policy.actions.kind for writer in self.collector.writers.values()}
        suited = [name for name, algorithm in REGISTRY.items() if algorithm.replay and kinds == {algorithm.actions}]
        if not (suited and spent > SLOW_SHARE * seconds and spent > SLOW_STEP_SECONDS * self.collector.envs.frames):
            return []
        return [f"Nearly all the time goes to the environment's step. --algo {suited[0]} learns from far fewer steps."]
