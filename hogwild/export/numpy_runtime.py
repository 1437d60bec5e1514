"""The part of a --numpy export that is the same for every model. It needs only NumPy."""

import base64
import io
from typing import Any

import numpy as np

Array = np.ndarray


def load(text: str) -> dict[str, Array]:
    return dict(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False))


def standardise(x: Array, mean: Array, scale: Array, limit: Array) -> Array:
    """A missing value reads as its mean."""
    return np.where(np.abs(x) <= 1e30, np.clip((x - mean) * scale, -limit, limit), 0).astype(np.float32)


def squash(x: Array, limit: Array) -> Array:
    near = np.clip(x, -limit, limit)
    return (near + np.sign(x) * np.log1p(np.abs(x - near))).astype(x.dtype)


def linear(x: Array, weight: Array, bias: Array, inputs: int) -> Array:
    return (x.astype(weight.dtype).reshape(-1, inputs) @ weight.reshape(-1, inputs).T + bias).ravel()


def convolve(x: Array, weight: Array, bias: Array, *sizes: int) -> Array:
    channels, height, width, kernel_rows, row_padding, kernel, padding, stride = sizes
    padded = np.pad(x.reshape(channels, height, width), ((0, 0), (row_padding,) * 2, (padding,) * 2))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel_rows, kernel), (1, 2))[:, ::stride, ::stride]
    filters = weight.reshape(-1, channels, kernel_rows, kernel)
    return (np.tensordot(filters, windows, ((1, 2, 3), (0, 3, 4))) + bias[:, None, None]).ravel()


OPERATIONS: dict[str, Any] = {
    "add": np.add,
    "multiply": np.multiply,
    "equal": np.equal,
    "scale": lambda x, factor, shift: x * factor + shift,
    "clip": np.clip,
    "select": lambda x, other, chosen: np.where(chosen > 0, x, other),
    "standardise": standardise,
    "squash": squash,
    "status": lambda x, low, high: np.where(np.abs(x) <= 1e30, (x < low) | (x > high), 2),
    "largest": lambda x: x.max(keepdims=True),
    "round": np.round,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope: np.maximum(x, slope * x),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "silu": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "layer_norm": lambda x: (x - x.mean()) / np.sqrt(x.var() + 1e-5),
    "linear": linear,
    "convolve": convolve,
    "transpose": lambda x, columns: x.reshape(-1, columns).T.ravel(),
    "take": lambda x, places: x[places.astype(int)],
    "argmax": lambda x: x.argmax(keepdims=True),
    "join": lambda *parts: np.concatenate(parts),
}


class Runner:
    """Carries out `program`, in which a vector is (name, size, start)."""

    def __init__(self, program: dict[str, Any], constants: dict[str, Array]) -> None:
        self.program, self.values = program, dict(constants)
        self.reset()

    def reset(self) -> None:
        """Call at the start of each episode."""
        self.status = "ok"
        """Of the last decision. On "out_of_range" or "bad_input", its action is not to be trusted."""
        self.values.update({name: np.zeros(size, np.float32) for name, size in self.program["state"].items()})

    def _read(self, item: Any) -> Any:
        return self.values[item[0]][item[2] : item[2] + item[1]] if isinstance(item, tuple) else item

    def _run(self, block: str) -> None:
        steps, updates = self.program[block]
        for operation, (name, _, _), arguments in steps:
            self.values[name] = OPERATIONS[operation](*map(self._read, arguments))
        self.values.update({name: self._read(vector) for name, vector in updates.items()})

    def _give(self, vector: Any, value: Any, role: str) -> None:
        nested = isinstance(value, tuple) and np.ndim(value[0])
        flat = np.array(np.concatenate([np.ravel(part) for part in value]) if nested else value, float).ravel()
        if flat.size != vector[1]:
            raise ValueError(f"The {role} has {flat.size} values, but needs {vector[1]}.")
        self.values[vector[0]] = flat

    def _assemble(self, layout: Any) -> Any:
        if isinstance(layout, dict):
            return {key: self._assemble(child) for key, child in layout.items()}
        if isinstance(layout, list):
            return tuple(map(self._assemble, layout))
        vector, shape, dtype = layout
        return int(self._read(vector)[0]) if dtype is None else self._read(vector).astype(dtype).reshape(shape)

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The greedy action for a raw observation. Call it on every frame."""
        for route, vector in self.program["inputs"]:
            value = observation
            for key in route:
                value = value[key]
            self._give(vector, value, "observation")
        if mask := self.program["mask"]:
            if action_mask is None and not (isinstance(observation, dict) and "action_mask" in observation):
                raise ValueError("This policy needs an action_mask.")
            self._give(mask, observation["action_mask"] if action_mask is None else action_mask, "action mask")
            if not np.logical_or.reduceat(self._read(mask), self.program["first_choices"]).all():
                raise ValueError("The action mask leaves no legal action.")
        self._run("start")
        self.status = ("ok", "out_of_range", "bad_input")[int(self._read(self.program["status"])[0])]
        holding = self.program["holding"]
        self._run("hold" if holding and self._read(holding)[0] > 0 else "decide")
        self._run("finish")
        return self._assemble(self.program["action"])
