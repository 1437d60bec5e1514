"""Words for how a model stands to its baseline and its limits."""

from typing import Any

from hogwild.nets.input_range import NO_RANGE
from hogwild.utils import counted, format_interval, format_score


def failure_words(baseline: dict[str, Any]) -> str:
    """How the two sides' episodes ended, if any failed."""
    ours = baseline.get("model_failures")
    theirs = baseline.get("failures")
    episodes = counted(len(baseline["episode_rewards"]), "episode")
    return (
        f"The model ended in failure in {ours:,} of {episodes}, and the baseline in {theirs:,}."
        if ours or theirs
        else ""
    )


def baseline_line(baseline: dict[str, Any]) -> str:
    endings = failure_words(baseline)
    if baseline.get("stops_early") and not endings:
        endings = (
            f"The model ended {baseline['stops_early']:,} of {counted(len(baseline['episode_rewards']), 'episode')} "
            'sooner than the baseline, with a negative reward. If that is a failure, declare it in info["is_failure"].'
        )
    return f"{_lead_line(baseline)} {endings}".rstrip()


def _lead_line(baseline: dict[str, Any]) -> str:
    theirs = baseline["mean_reward"]
    lead = baseline["difference"]
    interval = baseline["interval"]
    name = "random play" if baseline["name"] == "random" else "your rule"
    scored = f"which scores {format_score(theirs)} on the same seeds"
    scored += "" if baseline["paired"] else ", though those began differently, so the episodes are not paired"
    if lead is None and baseline.get("fails_more"):
        return f"It is worse than {name}, {scored}, since it fails more often."
    if lead is None:
        return f"There is no difference to give from {name}, {scored}."
    sign, word = (1, "better") if lead >= 0 else (-1, "worse")
    ends = sorted(sign * end for end in interval or ())
    if abs(lead) >= 10 * abs(theirs):  # a share of nearly nothing says nothing
        size = format_score(abs(lead))
        spread = format_interval(ends)
    else:
        shares = [100 * value / abs(theirs) for value in (abs(lead), *ends)]
        words = [f"{share:.{int(shares[0] < 10)}f}" for share in shares]
        size = f"{words[0]}%"
        spread = " (95% interval {} to {})".format(*words[1:]) if ends else ""
    if not lead or len(baseline["episode_rewards"]) == 1 or (ends and ends[0] <= 0 <= ends[1]):
        return f"It cannot be told from {name}, {scored}: it is {size} {'ahead' if lead >= 0 else 'behind'}{spread}."
    if lead > 0 and baseline.get("stops_early"):
        return f"It earns {size} more than {name}{spread}, {scored}."
    if lead > 0 and not baseline.get("better", True):
        return f"It is {size} ahead of {name}{spread}, {scored}. These episodes do not yet confirm that."
    return f"It is {size} {word} than {name}{spread}, {scored}."


def limit_line(name: str, report: dict[str, Any]) -> str:
    episodes = counted(report["episodes"], "episode")
    worst = report["worst"]
    worst = "not a number" if abs(worst) >= 1e29 else f"{worst:.4g}"
    if needed := report["needed_share"]:
        percent = [f"{int(1e4 * share + 1e-6) / 100:g}%" for share in (report["share"], report["least_share"], needed)]
        facts = "kept in {} of {episodes} (with 95% confidence at least {}, where {} is needed)"
        facts = facts.format(*percent, episodes=episodes)
    else:
        facts = f"a mean of {report['mean']:.4g} over {episodes}"
    verdict = "holds" if report["confirmed"] else "is not confirmed" if report["kept"] else "is BROKEN"
    return f"The limit {name} {verdict}: {facts}; the worst was {worst}."


def limit_lines(scores: dict[str, Any]) -> list[str]:
    reports = scores["limits"].items()
    return [
        f"{limit_line(name, item)} Worst seeds: {', '.join(map(str, item['worst_seeds']))}" for name, item in reports
    ]


def lowest_returns(scores: dict[str, Any]) -> str:
    return ", ".join(f"{format_score(item['reward'])} (seed {item['seed']})" for item in scores["worst_episodes"])


def status_line(scores: dict[str, Any]) -> str:
    outside, bad = (f"{100 * scores['status'][name]:.3g}%" for name in ("out_of_range", "bad_input"))
    if not scores["has_range"]:
        return f"{NO_RANGE} Of its decisions, {bad} had a bad input."
    return f"Of its decisions, {outside} were out of the range of its training, and {bad} had a bad input."


def broken_limits(limits: dict[str, dict[str, Any]]) -> list[dict[str, str]]:
    """As a finding."""
    lines = [limit_line(name, report) for name, report in limits.items() if not report["kept"]]
    remedy = "Do not deploy this model. Check that the limit can be kept, and train for longer or from a --teacher."
    return [{"name": "limit_broken", "message": " ".join([*lines, remedy])}] if lines else []
