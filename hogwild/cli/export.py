"""hogwild export: writes a model for deployment."""

import argparse

from hogwild.cli.playing import open_requested_model
from hogwild.errors import UsageError
from hogwild.export.checking import check_target
from hogwild.reporting.console import Console


def export(arguments: argparse.Namespace) -> None:
    from hogwild.export.c_header import export_c
    from hogwild.export.numpy_file import export_numpy
    from hogwild.export.onnx import export_onnx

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
        console, checked = Console(), True
        if name == "onnx":
            inputs, outputs = export_onnx(model, target, arguments.policy)
            console.say(f"Inputs: {', '.join(inputs)}. Outputs: {', '.join(outputs)}.")
        elif name == "c":
            constants, state, checked = export_c(model, target, arguments.policy)
            console.say(
                f"It needs {constants:,} bytes of flash for its constants, and {state:,} of RAM for each state."
            )
        else:
            export_numpy(model, target, arguments.policy)
        verdict = "agrees with Agent.act" if checked else "was not checked, since there is no C compiler named cc"
        label = {"onnx": "Graph", "c": "Header", "numpy": "Module"}[name]
        console.say(f"It takes {target.stat().st_size:,} bytes, and {verdict}.\n{label}: {target}")
