"""A report's findings in plain words. Where the policy loses comes first."""

from typing import Any

from hogwild.reporting.verdicts import baseline_line, limit_line
from hogwild.utils import SPOILT_SCORE, counted, format_score

# With no baseline, a fault matters if it costs this share of the score.
LARGE_DROP = 0.1
OFTEN_OUT_OF_RANGE = 0.001
FAULT_WORDS = {"gain": "actuator gain {:+.0%}", "offset": "sensor offset {:+.0%}", "noise": "sensor noise {:.0%}"}


def fault_words(kind: str, size: float) -> str:
    return f"a sensor delay of {counted(int(size), 'step')}" if kind == "delay" else FAULT_WORDS[kind].format(size)


def comparison(scores: dict[str, Any]) -> dict[str, Any]:
    """How the model stands to its baseline under one condition."""
    theirs = scores.get("baseline", {})
    row = {"policy": scores["mean_reward"], "baseline": theirs.get("mean_reward")}
    row |= {key: theirs.get(key) for key in ("difference", "interval", "fails_more")}
    for side, own in ("", scores), ("baseline_", theirs):
        row[f"{side}failures"] = own.get("failures")
        row[f"{side}broken"] = [name for name, limit in own.get("limits", {}).items() if not limit["kept"]]
    return row | {"episodes": len(scores.get("episode_rewards", ()))}


def standing(row: dict[str, Any]) -> int:
    """1 if the policy is clearly ahead of its baseline, -1 if it is clearly behind, and else 0."""
    if row["difference"] is None:
        return -1 if row["fails_more"] or row["policy"] <= SPOILT_SCORE else 0
    if row["episodes"] == 1:
        return 0
    low, high = row["interval"] or [row["difference"]] * 2
    return (low > 0) - (high < 0)


def trouble(row: dict[str, Any], plain: dict[str, Any]) -> str:
    """What goes wrong under a fault, if anything does."""
    found = [f"breaks {name}{', as the baseline does' * (name in row['baseline_broken'])}" for name in row["broken"]]
    if row["baseline"] is None and row["policy"] < plain["policy"] - LARGE_DROP * abs(plain["policy"]):
        found.insert(0, f"falls from {format_score(plain['policy'])} to {format_score(row['policy'])}")
    elif row["baseline"] is not None and standing(row) < 0:
        scores = f"loses, {format_score(row['policy'])} to {format_score(row['baseline'])}"
        found.insert(0, "fails more often than the baseline" if row["fails_more"] else scores)
    return "; ".join(found)


def findings(report: dict[str, Any], robust: bool) -> dict[str, Any]:
    """`robust` is whether it was trained under faults."""
    baseline = report.get("baseline", {})
    limits = report["limits"]
    ahead = standing(comparison(report))
    under_faults = [
        f"With {fault_words(kind, row['size'])}, it {words}."
        for kind, rows in report["faults"].items()
        for row in rows
        if (words := trouble(row, report["no_fault"]))
    ]
    elsewhere = [
        f"With {', '.join(f'{key}={value}' for key, value in row['arguments'].items())}, it {words}."
        for row in report.get("vary", ())
        if (words := trouble(own := comparison(row), own))
    ]
    broken = [limit_line(name, limit) for name, limit in limits.items() if not limit["kept"]]
    losses = [*broken, *([baseline_line(baseline)] if ahead < 0 else []), *dict.fromkeys(elsewhere), *under_faults]
    if report["failures"] and not baseline.get("fails_more"):
        losses.insert(
            0, f"It ends in failure in {report['failures']:,} of {len(report['episode_rewards']):,} episodes."
        )
    if baseline.get("stops_early") and ahead >= 0:
        losses.insert(0, baseline_line(baseline))
    if broken or ahead < 0:
        headline = f"Do not deploy this policy: it {'breaks a limit' if broken else 'is worse than the baseline'}."
    else:
        level = "beats the baseline" if ahead and baseline["better"] else "is no clear gain on the baseline"
        if ahead and baseline["stops_early"]:
            level = "earns more than the baseline, and ends its episodes sooner, with a negative reward"
        headline = f"This policy {level if baseline else 'was compared with no rule, so it is not known to be a gain'}"
        headline += (
            f". It has {'a weakness' if len(losses) == 1 else 'weaknesses'}."
            if losses
            else ", and no test here found a weakness."
        )
    advice = []
    if under_faults and not robust:
        advice.append("Train again with --robust, which trains under such faults.")
    if not all(limit["confirmed"] for limit in limits.values()) and not broken:
        advice.append("These episodes are too few to confirm the limits. Repeat with --num-episodes 500.")
    if 1 - report["status"]["ok"] > OFTEN_OUT_OF_RANGE:
        advice.append("Some inputs are unlike those of training. Train on them, or deploy with a fallback.")
    return {"headline": headline, "losses": losses, "advice": advice}
