"""Faults in a plant's actuators and sensors, which `report` injects and `--robust` trains under."""

from hogwild.config.declaring import section

GROUP = "env"
FLAGS = {"robust": "env.robust"}


@section
class Settings:
    robust: bool = False
    """Train under random faults: actuator gain, and sensor offset, noise and delay."""
