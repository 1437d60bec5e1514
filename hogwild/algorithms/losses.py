"""Returns, advantages and objectives, as pure functions."""

import numpy as np
from torch import Tensor


def lambda_returns(rewards: np.ndarray, discounts: np.ndarray, next_values: np.ndarray, lam: np.ndarray) -> np.ndarray:
    """G[t] = r[t] + d[t] * ((1 - lam[t]) * V[t+1] + lam[t] * G[t+1]). All arrays are [T, B].

    lam is 0 where an episode ends. With lam = 1 these are n-step returns. G - V is the generalised advantage estimate.
    """
    carried = lam * discounts
    carried[-1] = 0
    returns = rewards + (discounts - carried) * next_values
    for step in range(len(rewards) - 2, -1, -1):
        returns[step] += carried[step] * returns[step + 1]
    return returns.astype(np.float32)


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """1 - Var(G - V) / Var(G), and no less than -1. It is 0 for a critic that says the same everywhere."""
    spread = float(returns.var()) if returns.size else 0.0
    return max(1 - float((returns - values).var()) / spread, -1.0) if spread > 0 else 0.0


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)


def standardize(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return (values - values[mask].mean()) / (values[mask].std() or 1)


def importance_weights(log_probs: np.ndarray, old_log_probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For actions that another policy chose, after V-trace (Espeholt et al., 2018).

    Gives each action's probability now over what it was, up to 2, and the trace that carries returns back past it.
    Over many action values the ratio itself would cut returns to a step or two, so the trace is its square root.
    """
    ratios = np.exp(np.minimum(log_probs - old_log_probs, np.log(2, dtype=np.float32)))
    return ratios, np.sqrt(np.minimum(ratios, 1))


def trusted_advantages(advantages: np.ndarray, ratios: np.ndarray, clip: float | None) -> np.ndarray:
    """With a `clip`, as in PPO, an action stops counting once it has moved that far the way that it should."""
    if clip is None:
        return advantages * np.minimum(ratios, 1)
    return advantages * ratios * np.where(advantages > 0, ratios < 1 + clip, ratios > 1 / (1 + clip))
