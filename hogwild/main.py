"""The command line: parses and dispatches. Heavy modules load only once the input looks sound."""

import contextlib
import os
import signal
import sys
from collections.abc import Sequence

from hogwild.child import quick_imports
from hogwild.console import Console
from hogwild.errors import UsageError
from hogwild.utils import THREAD_VARIABLES


def _train(words: list[str]) -> int:
    from hogwild import arguments, settings

    parsed, flags, assignments = arguments.parse(arguments.training_parser(), words)
    if parsed.multirun:
        from hogwild.sweep import sweep

        return sweep(flags, assignments, bool(parsed.resume))
    layer = settings.combine(flags, arguments.assignment_layer(assignments))
    settings.build(layer)

    with quick_imports():
        from hogwild.plan import Request
        from hogwild.run import execute

    return execute(Request(layer), bool(parsed.resume)).exit_code


def _benchmark(words: list[str]) -> int:
    from hogwild import arguments, settings

    parsed, flags, assignments = arguments.parse(arguments.benchmark_parser(), words)
    layer = settings.combine(flags, arguments.assignment_layer(assignments))

    from hogwild.benchmark import Benchmark
    from hogwild.benchmark.outside import read_trainers

    options = {name: getattr(parsed, name) for name in ("outdir", "algos", "seeds", "eval_episodes")}
    benchmark = Benchmark(config=layer, trainers=read_trainers(parsed.trainers) if parsed.trainers else (), **options)
    benchmark.run(parsed.skip_train)
    return benchmark.exit_code


def _dispatch(words: list[str]) -> int:
    from hogwild.arguments import MODEL_COMMANDS, model_parser

    command = words[0] if words else None
    if command == "benchmark":
        return _benchmark(words[1:])
    if command not in MODEL_COMMANDS:
        return _train(words[1:] if command == "train" else words)
    parsed = model_parser(command).parse_args(words[1:])

    with quick_imports():
        from hogwild import commands

    {"eval": commands.evaluate, "play": commands.play, "export": commands.export}[command](parsed)
    return 0


def _leave(number: int, _: object) -> None:
    """Outside a run there is nothing to save, and an exception in the middle of importing torch can abort."""
    os._exit(128 + number)


def main(words: Sequence[str] | None = None) -> int:
    previous = {number: signal.signal(number, _leave) for number in (signal.SIGINT, signal.SIGTERM)}
    for name in THREAD_VARIABLES:
        os.environ.setdefault(name, "1")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words))
    except UsageError as error:
        Console().error(str(error))
        return 2
    finally:
        if words is not None:  # called from a program, which gets its handlers back
            for number, handler in previous.items():
                signal.signal(number, handler)
        try:
            sys.stdout.flush()
        except OSError:
            # The reader has gone. Python would fail the same flush at exit, and change the exit status.
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
