"""hogwild export: writes a model for deployment."""

import argparse

from hogwild.cli.playing import open_requested_model
from hogwild.errors import UsageError
from hogwild.reporting.console import Console


def export(arguments: argparse.Namespace) -> None:
    from hogwild.export.onnx import export_onnx

    model, path = open_requested_model(arguments)
    if arguments.onnx.resolve() == path.resolve():
        raise UsageError(f"--onnx would overwrite the model {path}.")
    inputs, outputs = export_onnx(model, arguments.onnx, arguments.policy)
    Console().say(f"Inputs: {', '.join(inputs)}. Outputs: {', '.join(outputs)}.\nGraph: {arguments.onnx}")
