"""Charges rewards for the limits' costs, at weights that the evaluator steers (the Lagrangian method)."""

import numpy as np


def penalised(rewards: np.ndarray, costs: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For rewards of standard size. Weights that add up to over 1 shrink the reward, so that values stay bounded."""
    return ((rewards - costs @ weights) / max(weights.sum(), 1)).astype(np.float32)
