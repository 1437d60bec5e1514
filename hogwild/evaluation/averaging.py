"""The evaluator's background thread: averages the weights, and merges the workers' statistics."""

import math
import threading
import time

from hogwild.shared.state import SharedState

AVERAGING_SECONDS = 0.05


class Averager(threading.Thread):
    """What cannot wait for an episode to end: merging the workers' statistics, and averaging the weights."""

    def __init__(self, shared: SharedState) -> None:
        super().__init__(daemon=True)
        self.shared, self.horizon = shared, shared.config.eval.average_frames
        self.averages = {name: policy.weights.copy() for name, policy in shared.policies.items() if self.horizon}
        self.error: Exception | None = None

    def run(self) -> None:
        shared, averaged_at = self.shared, self.shared.frames
        try:
            while True:
                if not shared.config.algorithm.repeatable:
                    shared.merge_statistics()
                # The horizon starts short, so that the random first weights are soon forgotten.
                frames = shared.frames
                horizon = min(self.horizon, frames / 10)
                if horizon and frames - averaged_at >= horizon / 20:
                    share, averaged_at = -math.expm1((averaged_at - frames) / horizon), frames
                    self.averages = {
                        name: average + share * (shared.policies[name].weights - average)
                        for name, average in self.averages.items()
                    }
                time.sleep(AVERAGING_SECONDS)
        except Exception as error:
            self.error = error
