"""One way to declare failures, for an environment that does not set `info["is_failure"]`."""

from dataclasses import dataclass

from hogwild.config.declaring import setting


@dataclass
class Settings:
    detects: bool = setting(
        False, "An ending with a reward far below the usual one is a failure", key="env.detect_failures"
    )
