"""hogwild tune: searches for settings."""

from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.errors import require


def run(words: list[str]) -> int:
    parsed, flags, assignments = arguments.parse(arguments.tune_parser(), words)
    layer = loading.combine(flags, arguments.assignment_layer(assignments))
    loading.build(layer)
    require("optuna", "tune", "hogwild tune")

    from hogwild.tuning.study import Tuner

    return Tuner(layer, parsed.outdir, parsed.trials, parsed.space, parsed.confirm_seeds).run()
