"""Writes a policy as one C99 header, which allocates nothing and needs only math.h."""

import ctypes
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.envs.spaces.parts import route_name
from hogwild.errors import UsageError
from hogwild.export.checking import Written, check, flattened
from hogwild.export.graph import Vector
from hogwild.export.program import Program
from hogwild.export.signals import MOST_LISTED, score_words, signals
from hogwild.nets.input_range import NO_RANGE
from hogwild.storage.checkpoint import Checkpoint

LARGEST_FLOAT = np.finfo(np.float32).max
# Measured on a Cortex-M4 with -O2, and rounded up. The first includes what it takes from the maths library.
BASE_CODE_BYTES = 2400
LOGARITHM_BYTES = 600
STEP_CODE_BYTES = 70
# The operations that work value by value. The others are in operations.h.
EXPRESSIONS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "equal": "{0} == {1} ? 1.0f : 0.0f",
    "scale": "{0} * {1} + {2}",
    "clip": "fminf(fmaxf({0}, {1}), {2})",
    "select": "{0} > 0.0f ? {1} : {2}",
    "standardise": "NAME_is_usable({0}) ? fminf(fmaxf(({0} - {1}) * {2}, -{3}), {3}) : 0.0f",
    "squash": "fabsf({0}) <= {1} ? {0} : copysignf({1} + logf(fabsf({0}) - {1} + 1.0f), {0})",
    "status": "!NAME_is_usable({0}) ? 2.0f : {0} < {1} || {0} > {2} ? 1.0f : 0.0f",
    "round": "rintf({0})",
    "relu": "{0} > 0.0f ? {0} : 0.0f",
    "leaky_relu": "{0} > 0.0f ? {0} : {1} * {0}",
    "tanh": "tanhf({0})",
    "sigmoid": "1.0f / (1.0f + expf(-{0}))",
    "elu": "{0} > 0.0f ? {0} : expm1f({0})",
    "silu": "{0} / (1.0f + expf(-{0}))",
}
TEMPLATE = """\
/* Exported by hogwild. {score}
 * Call {name}_reset at the start of each episode, and {name}_act on every frame. Each state is one copy of it.
 * {name}_act returns 0, or a status below. It then still writes an action, which is not to be trusted.
{layout}
 */
#ifndef {NAME}_H_INCLUDED
#define {NAME}_H_INCLUDED

#include <math.h>

{sizes}
#define {NAME}_OUT_OF_RANGE 1 /* an input is outside the range above */
#define {NAME}_BAD_INPUT 2    /* an input is NaN or infinite */

typedef struct {{
{fields}
}} {name}_state;

{constants}

{functions}

static inline void {name}_reset({name}_state *state) {{
    unsigned long i;
    for (i = 0; i < sizeof *state; i++) ((unsigned char *)state)[i] = 0;
}}

static inline int {name}_act({name}_state *state, const float *observation, float *action{mask}) {{
    float *const scratch = state->scratch;
    long i;
    {body}
}}

#endif
"""


def _comment(text: object) -> str:
    """Nothing that could end a comment, or be read as a trigraph."""
    return re.sub(r"[^\w .,:;=<>%^+/°()\[\]-]", "_", str(text))[:400]


def c_name(path: Path) -> str:
    name = re.sub(r"\W+", "_", path.stem, flags=re.ASCII).strip("_")
    return name if name[:1].isalpha() else f"policy_{name}".rstrip("_")


def _place_results(program: Program) -> tuple[dict[str, int], int]:
    """Where each result lies in the scratch array, whose space is reused once nothing will read it, and its size."""
    readers = [step.arguments for step in program.steps] + [(program.action, program.status, *program.updates.values())]
    needed = {item.name: index for index, read in enumerate(readers) for item in read if isinstance(item, Vector)}
    places: dict[str, tuple[int, int]] = {}
    for index, (_, result, _) in enumerate(program.steps):
        start = 0
        for first, end in sorted(span for name, span in places.items() if needed[name] >= index):
            start = start if start + result.size <= first else max(start, end)
        places[result.name] = start, start + result.size
    return {name: start for name, (start, _) in places.items()}, max(end for _, end in places.values())


class Header:
    def __init__(self, program: Program, name: str) -> None:
        self.program = program
        self.name = name
        self.starts, scratch = _place_results(program)
        self.fields = {key: vector.size for key, vector in program.state.items()} | {"scratch": scratch}
        self.arrays = dict.fromkeys(self.starts, "scratch") | {key: f"state->{key}" for key in program.state}
        self.arrays |= {key: f"{name}_{key}" for key in program.constants}

    def _value(self, vector: Vector, index: str = "") -> str:
        start = self.starts.get(vector.name, 0) + vector.start
        return f"{self.arrays.get(vector.name, vector.name)}[{start}{index * (vector.size > 1)}]"

    def _step(self, operation: str, result: Vector, arguments: tuple[Any, ...]) -> Iterator[str]:
        if operation == "join":
            for part in arguments:
                yield from self._step("copy", result.part(0, part.size), (part,))
                result = result.part(part.size, 0)
        elif operation in EXPRESSIONS:
            values = (self._value(item, " + i") for item in arguments)
            value = EXPRESSIONS[operation].replace("NAME", self.name).format(*values)
            yield f"for (i = 0; i < {result.size}; i++) {self._value(result, ' + i')} = {value};"
        else:
            words = (f"&{self._value(item)}" if isinstance(item, Vector) else str(item) for item in arguments)
            yield f"{self.name}_{operation}(&{self._value(result)}, {result.size}, {', '.join(words)});"

    def _body(self) -> Iterator[str]:
        program = self.program
        for step in program.steps:
            yield from self._step(*step)
        for key, vector in ({"action": program.action} | program.updates).items():
            yield from self._step("copy", Vector(key, vector.size), (vector,))
        yield f"return (int){self._value(program.status)};"

    def _constant(self, key: str, values: np.ndarray) -> str:
        kind = "signed char"
        words = map(str, values)
        if values.dtype != np.int8:
            floats = values.astype(float).clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32)
            kind = "float"
            words = map("{!s}f".format, floats)
        rows = re.sub(r"(.{100,}?,) ", r"\1\n    ", ", ".join(words))
        return f"static const {kind} {self.name}_{key}[{len(values)}] = {{\n    {rows}\n}};"

    def _layout(self) -> Iterator[str]:
        program = self.program
        seen = signals(program, "observation")
        for route, (_, size, start) in program.inputs.items():
            if size > MOST_LISTED:
                yield f"observation[{start}] on: {size} values of {route_name('observation', route)}"
            for index in range(start, start + size * (size <= MOST_LISTED)):
                yield f"observation[{index}]: {seen[index]}"
        yield from (f"action[{index}]: {signal}" for index, signal in enumerate(signals(program, "action")))
        yield from [] if program.range.known else [NO_RANGE]
        yield from [f"A frame is {seconds:g} s."] if (seconds := program.config.facts.step_seconds) else []

    def text(self, model: Checkpoint) -> str:
        program = self.program
        name = self.name
        body = "\n    ".join(self._body())
        _, *functions = Path(__file__).with_name("operations.h").read_text().replace("NAME", name).strip().split("\n\n")
        sizes = {"OBSERVATION": program.observation_size, "ACTION": program.action.size}
        sizes |= {"MASK": program.mask.size} if program.mask else {}
        return TEMPLATE.format(
            score=_comment(score_words(model)),
            name=name,
            NAME=name.upper(),
            layout="\n".join(f" * {_comment(line)}" for line in self._layout()),
            sizes="\n".join(f"#define {name.upper()}_{key}_SIZE {size}" for key, size in sizes.items()),
            fields="\n".join(f"    float {key}[{size}];" for key, size in self.fields.items()),
            constants="\n".join(self._constant(*item) for item in program.constants.items()),
            functions="\n\n".join(text for text in functions if re.findall(r"\w+\(", text)[0] in body),
            mask=", const float *mask" if program.mask else "",
            body=body,
        )


def compile_library(source: str, library: Path, *flags: str) -> None:
    command = ["cc", "-std=c99", "-shared", "-fPIC", *flags, "-x", "c", "-", "-o", str(library), "-lm"]
    done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise UsageError(f"cc could not compile the export, so nothing was written: {done.stderr[:300]}")


def _check(program: Program, name: str, text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        mask = f", x + {program.observation_size}" * bool(program.mask)
        source = (
            f"{text}\nstatic {name}_state hogwild_check_memory;\nint hogwild_check(float *x, float *y) "
            f"{{ return {name}_act(&hogwild_check_memory, x, y{mask}); }}"
        )
        compile_library(source, Path(folder, "check.so"))
        library = ctypes.CDLL(f"{folder}/check.so")

    def act(seen: Any) -> tuple[Any, int]:
        values = flattened(seen, program.policy.observations.space).astype(np.float32)  # with any mask last
        action = np.zeros(program.action.size, np.float32)
        return action, library.hogwild_check(values.ctypes, action.ctypes)

    check(program, act)


def flash_bytes(program: Program) -> int:
    """Its constants, and a generous allowance for its code."""
    constants = sum(len(values) * (1 if values.dtype == np.int8 else 4) for values in program.constants.values())
    operations = [step.operation for step in program.steps]
    return constants + BASE_CODE_BYTES + LOGARITHM_BYTES * ("squash" in operations) + STEP_CODE_BYTES * len(operations)


def c_file(model: Checkpoint, program: Program, path: Path) -> Written:
    header = Header(program, c_name(path))
    text = header.text(model)
    if checked := bool(shutil.which("cc")):
        _check(program, header.name, text)
    size = f"{flash_bytes(program):,} bytes of flash with its code, and {4 * sum(header.fields.values()):,} of RAM"
    return Written(text.encode(), f"On a chip it takes {size} for each state.", checked)
