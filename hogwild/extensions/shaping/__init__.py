"""Changes to the rewards and the loss that are learnt from, such as the walkers' presets make. Scores stay raw."""

from hogwild.config.declaring import NotNegative, Positive, section

GROUP = "shaping"
FLAGS = {"rew-clip": "shaping.reward_floor"}


@section
class Settings:
    timeout_reward: float | None = None
    """Train as if a time limit were a failure with this raw reward."""
    bootstrap_above: float | None = None
    """Train as if an ending with a raw reward above this were a time limit."""
    reward_scale: Positive = 1.0
    """Multiplies training rewards."""
    reward_floor: float | None = None
    """The lowest training reward, after scaling."""
    forget_below: float | None = None
    """While training returns are below this, statistics forget old samples."""
    termination_cost: NotNegative = 0.0
    """Taken from the training reward of a terminal step, phased in with progress."""
    late_termination_cost: NotNegative | None = None
    """Replaces that cost once progress reaches 0.9."""
    action_cost: NotNegative = 0.0
    """A penalty on the size of the mean action, phased in likewise."""
    waive_on_timeout: bool = False
    """Cuts those costs by the share of recent episodes that time out."""
