"""A model's score and limits against the environment's arguments, as a table and a plot."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from hogwild.envs.varying import Variation
from hogwild.errors import UsageError
from hogwild.utils import format_score

Row = dict[str, Any]
CORNERS = "corners"


def _ends(variation: Variation) -> list[Any]:
    """A list of names has no ends, so each of them is one."""
    numeric = all(isinstance(value, int | float) for value in variation.values)
    return sorted({min(variation.values), max(variation.values)}) if numeric else list(variation.values)


def sweep(variations: Sequence[Variation], score_at: Callable[[dict[str, Any]], Row]) -> list[Row]:
    """Each argument in turn, with the others at their middle. Then the corners, where all are at an end."""
    middle = {item.name: item.middle for item in variations}
    points = [(item.name, middle | {item.name: value}) for item in variations for value in item.points]
    corners = itertools.product(*map(_ends, variations)) if len(variations) > 1 else ()
    points += [(CORNERS, dict(zip(middle, corner, strict=True))) for corner in itertools.islice(corners, 257)]
    if sum(name == CORNERS for name, _ in points) > 256:
        raise UsageError("These arguments have over 256 corners. Vary fewer at once.")
    reports = dict[str, Row]()
    rows = []
    for name, arguments in points:
        report = reports[repr(arguments)] = reports.get(repr(arguments)) or score_at(arguments)
        row = {"varied": name, "arguments": arguments, "mean_reward": report["mean_reward"], "limits": report["limits"]}
        if baseline := report.get("baseline"):
            row["baseline"] = {
                key: baseline[key] for key in ("mean_reward", "limits", "difference", "interval", "fails_more")
            }
        rows.append(row)
    return rows


def _measure(report: Row) -> float:
    return 100 * report["share"] if report["needed_share"] else report["mean"]


def _cells(scores: Row) -> list[str]:
    limits = (
        f"{_measure(item):.4g}{'%' * bool(item['needed_share'])}{' BROKEN' * (not item['kept'])}"
        for item in scores["limits"].values()
    )
    return [format_score(scores["mean_reward"]), *limits]


def _sides(row: Row) -> dict[str, Row]:
    return {"model": row} | ({"baseline": row["baseline"]} if "baseline" in row else {})


def vary_cells(rows: list[Row]) -> list[list[str]]:
    """The first line is the header."""
    measures = ["reward", *rows[0]["limits"]]
    lines = [
        [
            "varied",
            *rows[0]["arguments"],
            *measures,
            *(f"baseline {name}" for name in measures if "baseline" in rows[0]),
        ]
    ]
    for row in rows:
        cells = (cell for scores in _sides(row).values() for cell in _cells(scores))
        lines.append([row["varied"], *map(str, row["arguments"].values()), *cells])
    return lines


def vary_picture(rows: list[Row], title: str = "") -> bytes:
    """A column for each argument, and a row for the reward and for each limit."""
    from hogwild.reporting.drawing import Panel, draw

    names = dict.fromkeys(row["varied"] for row in rows)
    panels = []
    for limit, name in itertools.product([None, *rows[0]["limits"]], names):
        curves: dict[str, Any] = {side: [[]] for side in _sides(rows[0])}
        for row in (row for row in rows if row["varied"] == name):
            place = "\n".join(str(value) for key, value in row["arguments"].items() if name in (key, CORNERS))
            for side, scores in _sides(row).items():
                curves[side][0].append((place, _measure(scores["limits"][limit]) if limit else scores["mean_reward"]))
        panel = Panel(curves, "o" if name == CORNERS else "o-", xlabel=name, ylabel="mean reward")
        if report := rows[0]["limits"].get(limit):
            panel.levels["needed"] = 100 * report["needed_share"] if report["needed_share"] else report["bound"]
            panel.options["ylabel"] = f"{limit}\n{'% of episodes' if report['needed_share'] else 'mean'}"
        panels.append(panel)
    return draw(panels, title, columns=len(names))
