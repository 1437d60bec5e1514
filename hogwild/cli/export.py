"""hogwild export: writes a model for deployment."""

import argparse

from hogwild.cli.playing import open_requested_model
from hogwild.errors import UsageError
from hogwild.export import formats
from hogwild.export.checking import check_target
from hogwild.reporting.console import Console


def export(arguments: argparse.Namespace) -> None:

    wanted = {name: target for name in ("onnx", "c", "numpy") if (target := getattr(arguments, name))}
    if not wanted:
        raise UsageError("Say what to write: --onnx policy.onnx, --c policy.h or --numpy policy.py.")
    model, path = open_requested_model(arguments, "export" if arguments.onnx else None)
    if len({target.resolve() for target in wanted.values()}) < len(wanted):
        raise UsageError("Two formats would be written to one file. Give each its own.")
    for name, target in wanted.items():
        if target.resolve() == path.resolve():
            raise UsageError(f"--{name} would overwrite the model {path}.")
        check_target(model, target)
    for name, target in wanted.items():
        Console().say("\n".join(formats.export(model, name, target, arguments.policy)))
