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
    reports, rows = dict[str, Row](), []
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


def cells(rows: list[Row]) -> list[list[str]]:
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
        theirs = _cells(row["baseline"]) if "baseline" in row else []
        lines.append([row["varied"], *map(str, row["arguments"].values()), *_cells(row), *theirs])
    return lines


def draw(rows: list[Row], title: str) -> Any:
    from matplotlib.figure import Figure

    from hogwild.reporting.drawing import styled

    groups, limits = (
        {name: list(own) for name, own in itertools.groupby(rows, lambda row: row["varied"])},
        rows[0]["limits"],
    )
    with styled():
        figure = Figure(figsize=(max(4 * len(groups), 7), 2.6 * len(limits) + 3.6), layout="constrained")
        figure.suptitle(title[:110], fontsize=10)
        grid = figure.subplots(1 + len(limits), len(groups), squeeze=False, sharex="col", sharey="row")
        for column, (name, own) in zip(grid.T, groups.items(), strict=True):
            labels = [
                ", ".join(map(str, row["arguments"].values())) if name == CORNERS else str(row["arguments"][name])
                for row in own
            ]
            sides = {"model": own} | ({"baseline": [row["baseline"] for row in own]} if "baseline" in own[0] else {})
            for side, scores in sides.items():
                style = "o" if name == CORNERS else "o-"
                column[0].plot([max(item["mean_reward"], -1e20) for item in scores], style, label=side)
                for axes, limit in zip(column[1:], limits, strict=True):
                    axes.plot([_measure(item["limits"][limit]) for item in scores], style)
            column[-1].set_xticks(range(len(own)), labels, rotation=45 * (name == CORNERS))
            column[-1].set_xlabel(f"corners ({', '.join(own[0]['arguments'])})" if name == CORNERS else name)
        grid[0, 0].set_ylabel("mean reward")
        grid[0, 0].legend(frameon=False)
        for line, (limit, report) in zip(grid[1:], limits.items(), strict=True):
            line[0].set_ylabel(f"{limit}\n{'% of episodes' if report['needed_share'] else 'mean'}")
            for axes in line:
                level = 100 * report["needed_share"] if report["needed_share"] else report["bound"]
                axes.axhline(level, color="firebrick", linestyle="--", linewidth=1)
    return figure
