"""Faults in a plant's actuators and sensors, which `report` injects and `--robust` trains under."""

from dataclasses import dataclass

from hogwild.config.declaring import setting


@dataclass
class Settings:
    robust: bool = setting(
        False,
        "Train under random faults: actuator gain, and sensor offset, noise and delay",
        key="env.robust",
        flag="robust",
    )
