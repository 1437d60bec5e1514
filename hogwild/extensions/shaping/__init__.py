"""Changes to the rewards and the loss that are learnt from, such as the walkers' presets make. Scores stay raw."""

from dataclasses import dataclass

from hogwild.config.declaring import NOT_NEGATIVE, POSITIVE, setting


@dataclass
class Settings:
    timeout_reward: float | None = setting(
        None, "Train as if a time limit were a failure with this raw reward", key="shaping.timeout_reward"
    )
    bootstrap_above: float | None = setting(
        None, "Train as if an ending with a raw reward above this were a time limit", key="shaping.bootstrap_above"
    )
    reward_scale: float = setting(1.0, "Multiplies training rewards", POSITIVE, key="shaping.reward_scale")
    reward_floor: float | None = setting(
        None, "The lowest training reward, after scaling", key="shaping.reward_floor", flag="rew-clip"
    )
    forget_below: float | None = setting(
        None, "While training returns are below this, statistics forget old samples", key="shaping.forget_below"
    )
    termination_cost: float = setting(
        0.0,
        "Taken from the training reward of a terminal step, phased in with progress",
        NOT_NEGATIVE,
        key="shaping.termination_cost",
    )
    late_termination_cost: float | None = setting(
        None, "Replaces that cost once progress reaches 0.9", NOT_NEGATIVE, key="shaping.late_termination_cost"
    )
    action_cost: float = setting(
        0.0, "A penalty on the size of the mean action, phased in likewise", NOT_NEGATIVE, key="shaping.action_cost"
    )
    waive_on_timeout: bool = setting(
        False, "Cuts those costs by the share of recent episodes that time out", key="shaping.waive_on_timeout"
    )
