"""Counts the actions that each snapshot takes, for the benchmark's report."""

from dataclasses import dataclass

from hogwild.config.declaring import setting


@dataclass
class Settings:
    records: bool = setting(
        False, "Write each evaluation's action counts to `actions.jsonl`", key="eval.record_actions"
    )
