"""One way to declare failures, for an environment that does not set `info["is_failure"]`."""

from hogwild.config.declaring import section

GROUP = "env"


@section
class Settings:
    detect_failures: bool = False
    """An ending with a reward far below the usual one is a failure."""
