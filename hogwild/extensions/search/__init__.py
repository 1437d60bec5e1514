"""Explores far before it learns to act, for as long as the rewards tell nothing."""

from hogwild.config.declaring import NotNegative, section

GROUP = "agent"


@section
class Settings:
    hold_noise: NotNegative = 0.0
    """While rewards tell nothing, keep each draw of exploring noise for about this many steps."""
