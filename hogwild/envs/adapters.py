"""Checks that an environment follows Gymnasium's interface, and reads the numbers that it gives."""

from typing import Any

import numpy as np
from gymnasium import spaces

from hogwild.envs.spaces import Leaf
from hogwild.errors import UnusableEnvironment, UsageError


def _unpack(result: Any, length: int, complaint: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != length or not isinstance(result[-1], dict | None):
        raise UsageError(complaint)
    return result


def unpack_reset(result: Any) -> Any:
    return _unpack(result, 2, "The environment's reset uses the old Gym API. It must return (observation, info).")


def unpack_step(result: Any) -> Any:
    if isinstance(result, tuple | list) and len(result) == 6:
        raise UsageError(
            "The environment's step returns six values, as Safety-Gymnasium's does. Move the cost into info, as "
            "--wrapper safety_gymnasium.wrappers:SafetyGymnasium2Gymnasium does, and bound it: --limit 'sum(cost)<=25'"
        )
    complaint = (
        "The environment's step does not return five values; four is the old Gym API. "
        "Return (observation, reward, terminated, truncated, info), or wrap it with shimmy."
    )
    return _unpack(result, 5, complaint)


def refuse_batch(result: Any) -> None:
    for role, value in zip(("reward", "terminated", "truncated"), result[1:4], strict=True):
        count = np.size(value) if not hasattr(value, "numel") else value.numel()
        if count != 1:
            raise UnusableEnvironment(
                f"The environment's step returns {count:,} values for {role}, where one copy has one. "
                "If it steps a batch of copies, make it a gymnasium.vector.VectorEnv."
            )


def _is_unusable(space: Any) -> bool:
    return isinstance(space, spaces.Space) and not isinstance(space, Leaf | spaces.Dict | spaces.Tuple)


def encodable(space: Any) -> Any:
    """A Dict without the entries that a network cannot read, such as text, unless they are all that it has."""
    if not isinstance(space, spaces.Dict):
        return space
    kept = [(key, encodable(child)) for key, child in space.items() if not _is_unusable(child)]
    return spaces.Dict(kept) if kept else space


def left_out(space: Any) -> list[str]:
    children = space.items() if isinstance(space, spaces.Dict) else ()
    own = [str(key) for key, child in children if _is_unusable(child)]
    return own + [f"{key}.{name}" for key, child in children for name in left_out(child)]


def as_reward(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) and reward.size == 1 else reward)
    except (TypeError, ValueError):
        raise UsageError(f"The environment's reward must be one number, not {reward!r:.100}.") from None
