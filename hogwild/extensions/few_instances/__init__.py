"""For a rig or a licence that allows only a few copies of the environment at once."""

from hogwild.config.declaring import Copies, section

GROUP = "collector"
FLAGS = {"max-instances N": "collector.max_instances"}


@section
class Settings:
    max_instances: Copies | None = None
    """The most copies of the environment that are ever open at once, over all processes."""
