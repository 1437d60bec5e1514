"""The part of a --numpy export that is the same for every model. It needs only NumPy."""

from typing import Any

import numpy as np


def convolve(x: Any, weight: Any, bias: Any, *sizes: int) -> Any:
    channels, height, width, rows, columns, row_padding, padding, stride = sizes
    padded = np.pad(x.reshape(channels, height, width), ((0, 0), (row_padding,) * 2, (padding,) * 2))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (rows, columns), (1, 2))[:, ::stride, ::stride]
    sums = np.tensordot(weight.reshape(-1, channels, rows, columns), windows, ((1, 2, 3), (0, 3, 4)))
    return (sums + bias[0, :, None, None]).reshape(1, -1)


def operations(library: Any) -> dict[str, Any]:
    """On arrays [batch, size] of NumPy or of torch. A constant has a batch of one."""

    def single(x: Any) -> Any:
        return library.asarray(x, dtype=library.float32)

    def clip(x: Any, low: Any, high: Any) -> Any:
        return library.minimum(library.maximum(x, low), high)

    def sigmoid(x: Any) -> Any:
        return 0.5 + 0.5 * library.tanh(0.5 * x)

    def standardise(x: Any, mean: Any, scale: Any, limit: Any) -> Any:
        """A missing value reads as its mean."""
        return single(library.where(abs(x) <= 1e30, clip((x - mean) * scale, -limit, limit), 0))

    def squash(x: Any, limit: Any) -> Any:
        near = clip(x, -limit, limit)
        return near + library.sign(x) * library.log(1 + abs(x - near))

    def layer_norm(x: Any) -> Any:
        centred = x - x.mean(1)[:, None]
        return centred / library.sqrt((centred**2).mean(1)[:, None] + 1e-5)

    def linear(x: Any, weight: Any, bias: Any, outputs: int, inputs: int) -> Any:
        rows = single(x).reshape(x.shape[0], -1, inputs)
        return (rows @ single(weight).reshape(outputs, inputs).T + bias[:, None]).reshape(x.shape[0], -1)

    return {
        "add": library.add,
        "subtract": library.subtract,
        "multiply": library.multiply,
        "equal": lambda x, other: single(x == other),
        "scale": lambda x, factor, shift: x * factor + shift,
        "clip": clip,
        "select": lambda chosen, x, other: library.where(single(chosen) > 0, x, other),
        "standardise": standardise,
        "squash": squash,
        "status": lambda x, low, high: library.where(abs(x) <= 1e30, single((x < low) | (x > high)), 2),
        "largest": lambda x, _: library.amax(x, 1)[:, None],
        "argmax": lambda x, _: single(x.argmax(1)[:, None]),
        "round": library.round,
        "relu": lambda x: library.where(x > 0, x, 0),
        "leaky_relu": lambda x, slope: library.maximum(x, slope * x),
        "tanh": library.tanh,
        "sigmoid": sigmoid,
        "elu": lambda x: library.where(x > 0, x, library.exp(-abs(x)) - 1),
        "silu": lambda x: x * sigmoid(x),
        "layer_norm": layer_norm,
        "linear": linear,
        "convolve": convolve,
        "transpose": lambda x, columns: x.reshape(x.shape[0], -1, columns).swapaxes(1, 2).reshape(x.shape),
        "take": lambda x, places: x[:, places[0]],
        "join": lambda *parts: library.concatenate(parts, 1),
    }


def read(values: dict[str, Any], item: Any) -> Any:
    """A vector is (name, size, start). Any other argument is a number."""
    return values[item[0]][:, item[2] : item[2] + item[1]] if isinstance(item, tuple) else item


def run(steps: Any, values: dict[str, Any], table: dict[str, Any]) -> None:
    for operation, (name, _, _), arguments in steps:
        values[name] = table[operation](*(read(values, item) for item in arguments))


def flat(value: Any, size: int, role: str) -> Any:
    nested = isinstance(value, tuple) and np.ndim(value[0])
    values = np.array(np.concatenate([np.ravel(part) for part in value]) if nested else value, float).reshape(1, -1)
    if values.size != size:
        raise ValueError(f"The {role} has {values.size} values, but needs {size}.")
    return values


def assemble(layout: Any, values: Any) -> Any:
    """An action of the environment's own space, from an iterator over its values."""
    if isinstance(layout, dict):
        return {key: assemble(child, values) for key, child in layout.items()}
    if isinstance(layout, list):
        return tuple(assemble(child, values) for child in layout)
    shape, dtype = layout
    return np.fromiter(values, dtype, int(np.prod(shape))).reshape(shape) if dtype else int(next(values))


class Runner:
    def __init__(self, program: dict[str, Any], constants: Any) -> None:
        self.program = program
        self.table = operations(np)
        self.values = {name: array[None] for name, array in constants.items()}
        self.reset()

    def reset(self) -> None:
        """Call at the start of each episode."""
        self.status = "ok"
        """Of the last decision. On "out_of_range" or "bad_input", its action is not to be trusted."""
        self.values |= {name: np.zeros((1, size), np.float32) for name, (_, size, _) in self.program["updates"].items()}

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action for a raw observation. Call it on every frame."""
        program = self.program
        values = self.values
        parts = []
        for route, size in program["inputs"]:
            value = observation
            for key in route:
                value = value[key]
            parts.append(flat(value, size, "observation"))
        values["observation"] = np.hstack(parts)
        if program["mask"]:
            if action_mask is None and isinstance(observation, dict):
                action_mask = observation.get("action_mask")
            if action_mask is None:
                raise ValueError("This policy needs an action_mask.")
            values["mask"] = flat(action_mask, program["mask"][1], "action mask")
            if not np.logical_or.reduceat(values["mask"][0], program["first_choices"]).all():
                raise ValueError("The action mask leaves no legal action.")
        run(program["steps"], values, self.table)
        self.status = ("ok", "out_of_range", "bad_input")[int(read(values, program["status"]).item())]
        action = assemble(program["layout"], iter(read(values, program["action"])[0]))
        values |= {name: read(values, vector) for name, vector in program["updates"].items()}
        return action
