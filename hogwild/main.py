"""The command line: parses and dispatches. Heavy modules load only once the input looks sound."""

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from hogwild.errors import UsageError
from hogwild.machine import limit_threads, quick_imports
from hogwild.reporting.console import Console


def _dispatch(words: list[str], own_process: bool) -> int:
    from hogwild.cli import arguments, commands

    command = words[0] if words else ""
    if command in ("benchmark", "plot", "tune"):
        return getattr(commands, command)(words[1:])
    if command not in arguments.MODEL_COMMANDS:
        return commands.train(words[1:] if command == "train" else words, own_process)
    parsed = arguments.model_parser(command).parse_args(words[1:], argparse.Namespace(words=words))

    with quick_imports():
        name = "evaluate" if command == "eval" else command
        run = getattr(importlib.import_module(f"hogwild.cli.{name}"), name)
        from hogwild.runtime.spawning import forking
    with forking() if own_process and getattr(parsed, "scenario", None) != "all" else contextlib.nullcontext():
        run(parsed)
    return 0


def _leave(number: int, _: object) -> None:
    """Outside a run there is nothing to save, and an exception in the middle of importing torch can abort."""
    os._exit(128 + number)


def main(words: Sequence[str] | None = None) -> int:
    previous = {number: signal.signal(number, _leave) for number in (signal.SIGINT, signal.SIGTERM)}
    limit_threads(os.environ)
    try:
        return _dispatch(list(sys.argv[1:] if words is None else words), own_process=words is None)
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
