"""The report as one HTML page, which needs no other file and runs no script."""

import base64
import html
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from hogwild.playback.trace import Trace, trace_picture
from hogwild.playback.varying import vary_cells, vary_picture
from hogwild.reporting.drawing import Panel, draw
from hogwild.reporting.verdicts import baseline_line, limit_lines, lowest_returns, status_line
from hogwild.review.verdict import fault_words, trouble
from hogwild.utils import counted, format_score

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1a1a1a; max-width: 54em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.8em; border-bottom: 1px solid #bbb; break-after: avoid }
table { border-collapse: collapse; margin: .8em 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .15em 1.2em .15em 0; border-bottom: 1px solid #ddd; vertical-align: top }
td:first-child { min-width: 10em }
body { overflow-wrap: break-word } img { max-width: 100% } img, tr { break-inside: avoid }
@media print { body { font-size: 10pt; margin: 0; max-width: none } }
"""
ENDINGS = {
    "out_of_time": "Ran their full time",
    "ended": "Ended by the task",
    "failed": "Ended in failure",
    "cut": "Cut at our limit",
}
FAULT_AXES = {
    "gain": "actuator gain error (%)",
    "offset": "sensor offset (% of deviation)",
    "noise": "sensor noise (% of deviation)",
    "delay": "sensor delay (steps)",
}


def _tag(name: str, text: object) -> str:
    """All text goes through here."""
    return f"<{name}>{html.escape(str(text))}</{name}>"


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    body = "".join(f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>" for row in rows)
    return f"<table><thead><tr>{''.join(_tag('th', cell) for cell in header)}</tr></thead>{body}</table>"


def _image(content: bytes, description: str) -> str:
    return f'<img alt="{html.escape(description)}" src="data:image/png;base64,{base64.b64encode(content).decode()}">'


def _span(ends: Iterable[float] | None) -> str:
    return " to ".join(map(format_score, ends)) if ends else "-"


def _paired_picture(ours: list[float], theirs: list[float]) -> bytes:
    leads = list(zip(theirs, np.subtract(ours, theirs), strict=True))
    panel = Panel({"one seed": [leads]}, "o", {"a tie": 0}, xlabel="the baseline's return", ylabel="the model's lead")
    return draw([panel], "Below the line, the model lost.")


def _fault_picture(faults: dict[str, list[dict[str, Any]]], plain: dict[str, Any]) -> bytes:
    panels = []
    for kind, rows in faults.items():
        factor = 1 if kind == "delay" else 100
        sides = (side for side in ("policy", "baseline") if plain[side] is not None)
        curves: Any = {side: [sorted((factor * row["size"], row[side]) for row in (plain, *rows))] for side in sides}
        panels.append(Panel(curves, "o-", xlabel=FAULT_AXES[kind], ylabel="mean return"))
    return draw(panels, columns=len(panels))


def _scores(report: dict[str, Any]) -> Iterator[str]:
    sides = {"model": report} | ({"baseline": report["baseline"]} if "baseline" in report else {})
    yield _tag("h2", "Scores")
    yield _tag(
        "p",
        f"Each side played {counted(len(report['episode_rewards']), 'episode')}, on the same seeds. "
        "An episode's return is the sum of its rewards, and higher is better.",
    )
    columns = [
        {"Mean return": format_score(own["mean_reward"]), "Standard deviation": format_score(own["std_reward"])}
        | {"Lowest returns": lowest_returns(own)}
        | {words: report["endings"][side][key] for key, words in ENDINGS.items()}
        | {f"Range of {key}": _span(own["info_range"].get(key)) for key in list(report["info_range"])[:20]}
        for side, own in sides.items()
    ]
    yield _table(["", *map(str.capitalize, sides)], zip(columns[0], *map(dict.values, columns), strict=True))
    if "baseline" in report:
        yield _image(
            _paired_picture(report["episode_rewards"], report["baseline"]["episode_rewards"]), "Paired returns"
        )
    if report["limits"]:
        yield _tag("h2", "Limits")
        yield _list(f"{side.capitalize()}: {line}" for side, own in sides.items() for line in limit_lines(own))
    if rows := report.get("vary", []):
        header, *lines = vary_cells(rows)
        yield _tag("h2", "Other plants") + _image(vary_picture(rows), "Scores by argument") + _table(header, lines)


def _faults(report: dict[str, Any]) -> Iterator[str]:
    faults = {kind: rows for kind, rows in report["faults"].items() if rows}
    plain = report["no_fault"]
    yield _tag("h2", "Faults")
    yield _tag(
        "p",
        f"Both sides met each fault alone, on the first {counted(plain['episodes'], 'seed')}. A gain error "
        "scales all continuous actions. Offset, noise and delay affect all measurements, and the first two are "
        "shares of each one's standard deviation in the episodes above.",
    )
    if missing := [kind for kind in report["faults"] if kind not in faults]:
        yield _tag("p", f"Not tried, since this task has nothing that they would affect: {', '.join(missing)}.")
    if faults:
        yield _image(_fault_picture(faults, plain), "Mean return against the size of each fault")
        named = {
            fault_words(kind, row["size"]).removeprefix("a "): row for kind, rows in faults.items() for row in rows
        }
        rows = (
            [
                name,
                format_score(row["policy"]),
                format_score(row["baseline"]),
                _span(row["interval"]),
                trouble(row, plain),
            ]
            for name, row in ({"none": plain} | named).items()
        )
        yield _table(["Fault", "Model", "Baseline", "Model's lead (95%)", "The model"], rows)


def _signals(report: dict[str, Any]) -> Iterator[str]:
    yield _tag("h2", "Actuator travel")
    rows = (
        [name, side, *map(format_score, own[name].values())]
        for name in report["travel"]["model"]
        for side, own in report["travel"].items()
    )
    yield _table(["Action", "Side", "Mean change a step", "Largest change", "Lowest", "Highest"], rows)
    yield _tag("h2", "What the actions depend on")
    yield _tag(
        "p",
        "Recorded episodes were shown to the policy again, with one input frozen at its mean. The effect is "
        f"how far the actions then moved, as a share of their range or of all choices. {status_line(report)}",
    )
    inputs = sorted(report["inputs"], key=lambda row: -row["effect"])
    yield _table(
        ["Input", "Effect", "Range of training"],
        ([row["name"], f"{row['effect']:.1%}", _span(row["range"])] for row in inputs),
    )


def page(report: dict[str, Any], traces: dict[str, dict[str, Trace]]) -> str:
    verdict = report["verdict"]
    model = report["model"]
    parts = [_tag("h1", verdict["headline"]), _tag("p", f"Task: {report['title']}")]
    if "baseline" in report:
        parts.append(
            _tag(
                "p",
                f"The model scores {format_score(report['mean_reward'])}. {baseline_line(report['baseline'])} "
                f"The baseline is {report['baseline']['name']}.",
            )
        )
    if report["fallback"]:
        parts.append(_tag("p", f"All of the model's scores are with the fallback {report['fallback']}."))
    for title, items in (("Where it loses", verdict["losses"]), ("What to do", verdict["advice"])):
        parts += [_tag("h2", title), _list(items)] if items else []
    parts.append(_tag("p", "All of this is statistical evidence from the simulator, and no guarantee for the plant."))
    parts += [*_scores(report), *_faults(report)]
    for title, own in traces.items():
        parts += [_tag("h2", title), _image(trace_picture(own), title)]
    flash = f"; its C header takes {model['flash_bytes']:,} bytes of flash" if model["flash_bytes"] else ""
    rows = {
        "File": model["path"],
        "SHA-256": model["sha256"],
        "Size": f"{model['bytes']:,} bytes{flash}",
        "Training": f"{model['steps']:,} steps of {model['algo']}, {'with' if model['robust'] else 'without'} --robust",
    }
    parts += [*_signals(report), _tag("h2", "The model"), _table([], rows.items())]
    parts += [_tag("p", "To repeat all of this:"), _tag("code", report["command"])]
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width">{_tag("title", report["title"])}'
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head>{head}<style>{STYLE}</style></head><body>\n'
        + "\n".join(parts)
        + "\n</body></html>\n"
    )
