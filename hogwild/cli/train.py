"""hogwild [train]: one run, or a sweep."""

from hogwild.cli import arguments
from hogwild.config import loading
from hogwild.machine import quick_imports


def run(words: list[str], own_process: bool) -> int:
    parsed, flags, assignments = arguments.parse(arguments.training_parser(), words)
    if parsed.multirun:
        from hogwild.cli.sweep import sweep

        return sweep(flags, assignments, bool(parsed.resume))
    layer = loading.override(flags, arguments.assignment_layer(assignments))
    loading.build({key: value for key, value in layer.items() if key != "algo" or ":" not in str(value)})

    with quick_imports():
        from hogwild.runtime.planning.request import Request
        from hogwild.trainer import execute

    return execute(Request(layer), bool(parsed.resume), fork=own_process).exit_code
