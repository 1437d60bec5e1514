"""Writes a model in the format that is asked for, and says what was written."""

import zipfile
from pathlib import Path

from hogwild.envs.sources import named_code
from hogwild.errors import UsageError
from hogwild.export.c_header import c_file
from hogwild.export.fmu import fmu_file
from hogwild.export.int8 import rounded, store_as_bytes
from hogwild.export.numpy_file import numpy_file
from hogwild.export.onnx import onnx_file
from hogwild.export.program import Program
from hogwild.nets.input_range import NO_RANGE
from hogwild.paths import check_suffix, is_fmu
from hogwild.storage.checkpoint import Checkpoint
from hogwild.storage.run_folder import RunFolder
from hogwild.utils import write_output

SUFFIXES = {".onnx": "onnx", ".h": "c", ".py": "numpy", ".fmu": "fmu"}
WRITERS = {
    "onnx": ("Graph", onnx_file),
    "c": ("Header", c_file),
    "numpy": ("Module", numpy_file),
    "fmu": ("FMU", fmu_file),
}


def format_of(path: Path) -> str:
    check_suffix(path, "An export's name says its format, and so", *SUFFIXES)
    return SUFFIXES[path.suffix.lower()]


def check_target(model: Checkpoint, path: Path) -> None:
    """An export never takes the place of a model, of a run's own files, or of the code that the model names."""
    path = path.resolve()
    if path.suffix.lower() == ".dat" or (path.is_file() and zipfile.is_zipfile(path) and not is_fmu(path.name)):
        raise UsageError(f"An export to {path} would overwrite a model, or pass for one. Choose another name.")
    is_source = any(f"={path}:" in f"={name}:" for _, name in named_code(model.config))
    if is_source or RunFolder(path.parent).owns(path):
        raise UsageError(f"An export to {path} would overwrite a file that the run needs. Choose another name.")


def export(model: Checkpoint, kind: str, path: Path, policy: str | None = None, int8: bool = False) -> list[str]:
    check_target(model, path)
    if int8 and kind != "c":
        raise UsageError("Only a C header can store its weights as bytes.")
    if model.config.network.encoder and kind != "onnx":
        raise UsageError(f"--{kind} cannot write your own encoder {model.config.network.encoder}. Use --onnx.")
    if policy is None and len(model.policies) == 1:
        (policy,) = model.policies
    if policy not in model.policies:
        raise UsageError(f"Choose a policy with --policy. This model has {', '.join(model.policies)}.")
    model = rounded(model) if int8 else model
    program = Program(model.policies[policy], model.config)
    label, writer = WRITERS[kind]
    if int8:
        store_as_bytes(program)
    content, remark, checked = writer(model, program, path)
    write_output(path, content)
    verdict = f"agrees with Agent.act{' on the rounded weights' * int8}"
    verdict = verdict if checked else "was not checked, since there is no C compiler named cc"
    lines = remark, NO_RANGE * (not program.range.known), f"The file has {len(content):,} bytes, and {verdict}."
    return [*filter(None, lines), f"{label}: {path}"]
