"""hogwild plot: draws the curves of runs."""

from pathlib import Path

from hogwild.cli import arguments
from hogwild.errors import UsageError
from hogwild.reporting.console import Console


def run(words: list[str]) -> int:
    parsed = arguments.plot_parser().parse_args(words)
    folders = parsed.runs or [Path("runs/latest")]
    out = parsed.out or (folders[0] if len(folders) == 1 else Path()) / "curves.png"
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"--out must end in .png, .svg or .pdf, not {out.name}.")

    from hogwild.reporting.curves import draw_page, find_runs, group_seeds

    runs = find_runs(folders)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        draw_page(group_seeds(runs), out)
    except OSError as error:
        raise UsageError(f"Cannot write {out}: {error.strerror}.") from None
    Console().say(f"Plot: {out}")
    return 0
