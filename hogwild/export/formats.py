"""Writes a model in the format that is asked for, and says what was written."""

from pathlib import Path

from hogwild.errors import UsageError
from hogwild.export.c_header import export_c
from hogwild.export.checking import check_target
from hogwild.export.fmu import export_fmu
from hogwild.export.numpy_file import export_numpy
from hogwild.export.onnx import export_onnx
from hogwild.export.program import choose_policy
from hogwild.nets.input_range import NO_RANGE, has_range
from hogwild.storage.checkpoint import Checkpoint

SUFFIXES = {".onnx": "onnx", ".h": "c", ".py": "numpy", ".fmu": "fmu"}


def format_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise UsageError(f"An export's name must end in {', '.join(SUFFIXES)}, which says its format; not {path.name}.")
    return SUFFIXES[path.suffix.lower()]


def export(model: Checkpoint, kind: str, path: Path, policy: str | None = None, int8: bool = False) -> list[str]:
    check_target(model, path)
    if int8 and kind != "c":
        raise UsageError("Only a C header can store its weights as bytes.")
    lines, checked, size = [], True, None
    if kind == "onnx":
        inputs, outputs = export_onnx(model, path, policy)
        lines.append(f"Inputs: {', '.join(inputs)}. Outputs: {', '.join(outputs)}.")
    elif kind == "c":
        flash, state, checked = export_c(model, path, policy, int8)
        size = f"{flash:,} bytes of flash with its code, and {state:,} of RAM for each state"
    else:
        {"numpy": export_numpy, "fmu": export_fmu}[kind](model, path, policy)
    lines += [NO_RANGE] * (not has_range(choose_policy(model, policy).observations))
    verdict = (
        f"agrees with Agent.act{' on the rounded weights' * int8}"
        if checked
        else "was not checked, since there is no C compiler named cc"
    )
    label = {"onnx": "Graph", "c": "Header", "numpy": "Module", "fmu": "FMU"}[kind]
    return [*lines, f"It takes {size or f'{path.stat().st_size:,} bytes'}, and {verdict}.", f"{label}: {path}"]
