"""Writes a policy as one C99 header, which allocates nothing and needs only math.h."""

import ctypes
import re
import shutil
import subprocess
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.envs.spaces import MASK, pick
from hogwild.envs.task_id import TaskId
from hogwild.errors import UsageError
from hogwild.export.checking import check, write
from hogwild.export.int8 import rounded, store_as_bytes
from hogwild.export.program import MOST_LISTED, Block, Program, Signal, Step, Vector, portable
from hogwild.nets.input_range import NO_RANGE
from hogwild.storage.checkpoint import Checkpoint
from hogwild.utils import counted, format_score

LARGEST_FLOAT = np.finfo(np.float32).max
# Measured on a Cortex-M4 with -O2, and rounded up. The first includes what it takes from the maths library.
BASE_CODE_BYTES, LOGARITHM_BYTES, STEP_CODE_BYTES = 2400, 600, 70
# The operations that work value by value. The others are in operations.h.
EXPRESSIONS = {
    "add": "{0} + {1}",
    "multiply": "{0} * {1}",
    "equal": "{0} == {1} ? 1.0f : 0.0f",
    "scale": "{0} * {1} + {2}",
    "clip": "fminf(fmaxf({0}, {1}), {2})",
    "select": "{2} > 0.0f ? {0} : {1}",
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
{reset}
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


def score_words(model: Checkpoint) -> str:
    score = model.evaluation
    scored = f"scored {format_score(score.mean)} over {counted(score.episodes, 'episode')}" if score else "has no score"
    return f"This policy {scored} on {TaskId.of(model.config)}."


def _place_results(program: Program) -> tuple[dict[str, int], int]:
    """Where each result lies in the scratch array, whose space is reused once nothing will read it, and its size."""
    steps = [step for block in program.blocks for step in block.steps]
    needed = {
        item.name: index for index, step in enumerate(steps) for item in step.arguments if isinstance(item, Vector)
    }
    kept = [
        *program.actions,
        program.status,
        program.holding,
        *(item for block in program.blocks for item in block.updates.values()),
    ]
    needed |= {item.name: len(steps) for item in kept if item}
    places: dict[str, tuple[int, int]] = {}
    for index, (_, result, _) in enumerate(steps):
        start = 0
        for first, end in sorted(span for name, span in places.items() if needed.get(name, 0) >= index):
            start = start if start + result.size <= first else max(start, end)
        places[result.name] = start, start + result.size
    return {name: start for name, (start, _) in places.items()}, max(end for _, end in places.values())


class Header:
    def __init__(self, program: Program, name: str) -> None:
        self.program, self.name = program, name
        results, self.scratch = _place_results(program)
        self.places = {key: ("scratch", start) for key, start in results.items()}
        self.places |= {key: (f"{name}_{key}", 0) for key in program.constants}
        self.places |= {key: (f"state->{key}", 0) for key in program.state}
        self.observation_size = 0
        for vector in map(program.inputs.__getitem__, program.observation_routes):
            self.places[vector.name] = "observation", self.observation_size
            self.observation_size += vector.size
        if program.mask:
            self.places[program.mask.name] = "mask", 0
        self.action_size = sum(vector.size for vector in program.actions)

    def _pointer(self, vector: Vector) -> str:
        array, start = self.places[vector.name]
        return f"{array} + {start + vector.start}".removesuffix(" + 0")

    def _value(self, vector: Vector) -> str:
        array, start = self.places[vector.name]
        return f"{array}[{start + vector.start}{' + i' * (vector.size > 1)}]".replace("[0 + i]", "[i]")

    def _copy(self, target: str, parts: Any) -> Iterator[str]:
        start = 0
        for part in parts:
            yield f"{self.name}_copy({target}{f' + {start}' * bool(start)}, {part.size}, {self._pointer(part)});"
            start += part.size

    def _step(self, step: Step) -> Iterator[str]:
        operation, result, arguments = step
        if operation == "join":
            yield from self._copy(self._pointer(result), arguments)
        elif operation in EXPRESSIONS:
            value = EXPRESSIONS[operation].replace("NAME", self.name).format(*map(self._value, arguments))
            yield f"for (i = 0; i < {result.size}; i++) {self._value(result)} = {value};"
        else:
            words = [self._pointer(item) if isinstance(item, Vector) else str(item) for item in arguments]
            if operation == "linear":
                words.insert(3, str(arguments[2].size))
            count = arguments[0].size if operation in ("argmax", "largest") else result.size
            yield f"{self.name}_{operation}({self._pointer(result)}, {count}, {', '.join(words)});"

    def _block(self, block: Block) -> list[str]:
        lines = [line for step in block.steps for line in self._step(step)]
        return lines + [line for key, vector in block.updates.items() for line in self._copy(f"state->{key}", [vector])]

    def _body(self) -> list[str]:
        start, hold, decide, finish = map(self._block, self.program.blocks)
        if holding := self.program.holding:
            hold, decide = ([f"    {line}" for line in lines] for lines in (hold, decide))
            decide = [f"if ({self._value(holding)} > 0.0f) {{", *hold, "} else {", *decide, "}"]
        return [
            *start,
            *decide,
            *finish,
            *self._copy("action", self.program.actions),
            f"return (int){self._value(self.program.status)};",
        ]

    def _constant(self, key: str, values: np.ndarray) -> str:
        if values.dtype == np.int8:
            kind, width, words = "signed char", 24, [f"{value}," for value in values]
        else:
            floats = values.astype(float).clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32)
            kind, width, words = "float", 8, [f"{value!s}f," for value in floats]
        rows = ("    " + " ".join(words[first : first + width]) for first in range(0, len(words), width))
        return "\n".join([f"static const {kind} {self.name}_{key}[{len(values)}] = {{", *rows, "};"])

    def _layout(self) -> Iterator[str]:
        program, policy = self.program, self.program.policy
        parts, signals = {part.route: part for part in policy.observations.parts}, program.observation_signals

        def lines(array: str, signals: list[Signal], start: int, size: int) -> Iterator[str]:
            for index, signal in enumerate(signals[start : start + size], start):
                yield f"{array}[{index}]: {signal.name}, {signal.range_words} {signal.unit}".rstrip()

        for route in program.observation_routes:
            start, size = self.places[program.inputs[route].name][1], program.inputs[route].size
            if size > MOST_LISTED:
                yield f"observation[{start}] on: {policy.observations.name(parts[route])} {parts[route].leaf.shape}"
            else:
                yield from lines("observation", signals, start, size)
        yield from lines("action", program.action_signals, 0, self.action_size)
        yield from [] if program.range.known else [NO_RANGE]
        yield from [f"A frame is {seconds:g} s."] if (seconds := program.facts.step_seconds) else []

    def text(self, model: Checkpoint) -> str:
        program, body = self.program, "\n".join(self._body())
        functions = (
            Path(__file__).with_name("operations.h").read_text().replace("NAME", self.name).strip().split("\n\n")[1:]
        )
        sizes = {
            "OBSERVATION": self.observation_size,
            "ACTION": self.action_size,
            "MASK": program.mask and program.mask.size,
        }
        zeros = [f"for (i = 0; i < {size}; i++) state->{key}[i] = 0.0f;" for key, size in program.state.items()]
        return TEMPLATE.format(
            score=_comment(score_words(model)),
            name=self.name,
            NAME=self.name.upper(),
            layout="\n".join(f" * {_comment(line)}" for line in self._layout()),
            sizes="\n".join(f"#define {self.name.upper()}_{key}_SIZE {size}" for key, size in sizes.items() if size),
            fields="\n".join(
                f"    float {key}[{size}];" for key, size in (program.state | {"scratch": self.scratch}).items()
            ),
            constants="\n".join(self._constant(*item) for item in program.constants.items()),
            functions="\n\n".join(text for text in functions if re.findall(r"\w+\(", text)[0] in body),
            reset=textwrap.indent("\n".join(["long i;", *zeros] if zeros else ["(void)state;"]), "    "),
            mask=", const float *mask" if program.mask else "",
            body=textwrap.indent(body, "    "),
        )


def _check(model: Checkpoint, policy: str | None, header: Header, text: str, compiler: str) -> None:
    program, name = header.program, header.name
    with tempfile.TemporaryDirectory() as folder:
        source = (
            f"{text}\nstatic {name}_state hogwild_check_memory;\nint hogwild_check(float *x, float *y, float *m) "
            f"{{ return {name}_act(&hogwild_check_memory, x, y{', m' * bool(program.mask)}); }}\n"
        )
        command = [compiler, "-std=c99", "-shared", "-fPIC", "-x", "c", "-", "-o", f"{folder}/check.so", "-lm"]
        if (
            done := subprocess.run(command, input=source, capture_output=True, encoding="utf-8", check=False)
        ).returncode:
            raise UsageError(f"{compiler} could not compile the header, so nothing was written: {done.stderr[:300]}")
        library = ctypes.CDLL(f"{folder}/check.so")

    def act(seen: Any) -> tuple[list[Any], int]:
        observation = np.concatenate([np.ravel(pick(seen, route)) for route in program.observation_routes])
        arrays = [
            np.array(item, np.float32)
            for item in (observation, [0] * header.action_size, seen[MASK] if program.mask else 0)
        ]
        return [arrays[1]], library.hogwild_check(*(array.ctypes for array in arrays))

    check(model, policy, act)


def flash_bytes(program: Program) -> int:
    """Its constants, and a generous allowance for its code."""
    constants = sum(len(values) * (1 if values.dtype == np.int8 else 4) for values in program.constants.values())
    operations = [step.operation for block in program.blocks for step in block.steps]
    return constants + BASE_CODE_BYTES + LOGARITHM_BYTES * ("squash" in operations) + STEP_CODE_BYTES * len(operations)


def export_c(model: Checkpoint, path: Path, policy: str | None = None, int8: bool = False) -> tuple[int, int, bool]:
    """Returns the bytes of flash and of one state, and whether there was a compiler to check the header with."""
    model = rounded(model) if int8 else model
    program = portable(model, policy, "--c")
    if int8:
        store_as_bytes(program)
    header = Header(program, c_name(path))
    text = header.text(model)
    if compiler := shutil.which("cc"):
        _check(model, policy, header, text, compiler)
    write(path, text.encode())
    return (
        flash_bytes(program),
        4 * (header.scratch + sum(program.state.values())),
        bool(compiler),
    )
