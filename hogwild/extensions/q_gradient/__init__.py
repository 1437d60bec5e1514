"""Learns the value of each action from old steps, and moves the policy up its slope."""

from hogwild.config.declaring import NotNegative, section

GROUP = "agent"


@section
class Settings:
    q_gradient: NotNegative = 0.0
    """The weight of the gradient through learnt action values, where the policy gradient's is 1."""
