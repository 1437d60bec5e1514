"""A bonus for observations that are seldom seen."""

from hogwild.config.declaring import NotNegative, section

GROUP = "shaping"


@section
class Settings:
    novelty: NotNegative = 0.0
    """A bonus for observations seldom seen, which fades with progress."""
