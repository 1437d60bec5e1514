"""hogwild plot: draws the curves of runs."""

from hogwild.cli import arguments
from hogwild.reporting.console import Console


def run(words: list[str]) -> int:
    parsed = arguments.plot_parser().parse_args(words)
    from hogwild.reporting.curves import plot

    Console().say(f"Plot: {plot(*parsed.runs, out=parsed.out)}")
    return 0
