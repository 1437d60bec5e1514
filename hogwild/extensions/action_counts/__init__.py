"""Counts the actions that each snapshot takes, for the benchmark's report."""

from hogwild.config.declaring import section

GROUP = "eval"


@section
class Settings:
    record_actions: bool = False
    """Write each evaluation's action counts to `actions.jsonl`."""
