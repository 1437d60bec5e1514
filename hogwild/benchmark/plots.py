"""The benchmark's three figures."""

from collections.abc import Callable
from typing import Any

from hogwild.benchmark.logs import RunLog, final_actions
from hogwild.reporting.drawing import MAX_PANELS, Panel, draw


def pictures(logs: dict[str, list[RunLog]], task: str, threshold: float | None) -> dict[str, bytes]:
    """By name. `logs` are those of each algorithm's finished runs."""

    def panel(curve: Callable[[RunLog], Any], xlabel: str = "steps", **options: Any) -> Panel:
        return Panel({name: list(map(curve, own)) for name, own in logs.items()}, xlabel=xlabel, **options)

    options: dict[str, Any] = {
        "levels": {} if threshold is None else {"solved at": threshold},
        "ylabel": "episode reward",
    }
    rewards = [
        panel(lambda log: log.rewards, **options),
        panel(lambda log: [point[1:] for point in log.rewards], "seconds", **options),
    ]
    losses = [
        panel(lambda log: log.series.get("policy_loss", []), title="policy loss"),
        # Reward scaling differs by orders of magnitude between trainers.
        panel(lambda log: log.series.get("value_loss", []), title="value loss", yscale="log"),
        panel(lambda log: log.series.get("entropy", []), title="entropy"),
    ]
    actions: dict[str, Panel] = {}
    for name, own in logs.items():
        for item in final_actions(own)[:MAX_PANELS]:
            blank = Panel({}, xlabel=item.name, ylabel="share of steps", ylim=(0, None))
            if not item.continuous:
                blank.style = "o"
                blank.options |= {"ylim": (-0.05, 1.05), "xticks": item.values[:: len(item.values) // MAX_PANELS + 1]}
            actions.setdefault(item.name, blank).curves[name] = [list(zip(item.values, item.shares, strict=True))]
    shown = [*actions.values()] or [Panel({}, title="No actions were recorded")]
    for shares in shown:
        shares.curves = {name: shares.curves.get(name, []) for name in logs}  # so that each keeps its colour
    return {
        "reward_curves": draw(rewards, f"{task}: greedy reward, mean and range over seeds"),
        "loss_curves": draw(losses, f"{task}: each algorithm's own losses, mean and range over seeds"),
        "action_distribution": draw(shown, f"{task}: greedy actions at the last checkpoint"),
    }
