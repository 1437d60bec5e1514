"""`Agent.act` as a list of simple operations on flat vectors. Every format is written from this one description."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from torch import nn

from hogwild.config.schema import Config
from hogwild.envs.spaces import LARGEST_VALUE, MASK, Leaf, ObservationPart, categories, size_of
from hogwild.envs.spaces.images import LUMINANCE, ImageFormat
from hogwild.envs.spaces.signals import signal_names
from hogwild.errors import UsageError
from hogwild.model import SLOT_WEIGHT, restore_policy
from hogwild.nets.cells import LSTM
from hogwild.nets.distributions import IMPOSSIBLE
from hogwild.nets.encoders import LEAKY_SLOPE, Encoder
from hogwild.nets.input_range import InputRange
from hogwild.nets.normalizer import LINEAR_RANGE, Normalizer
from hogwild.storage.checkpoint import Checkpoint, PolicyState

MOST_LISTED = 256
ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.ELU: "elu", nn.SiLU: "silu"}


class Vector(NamedTuple):
    """`size` values of the named input, state, constant or result, from `start`."""

    name: str
    size: int
    start: int = 0

    def part(self, start: int, size: int) -> "Vector":
        return Vector(self.name, size, self.start + start)


class Signal(NamedTuple):
    """One value of an observation, with the range of training, or of an action, with its bounds."""

    name: str
    unit: str
    low: float
    high: float
    usual: float = 0.0

    @property
    def range_words(self) -> str:
        return f"{self.low:.6g} to {self.high:.6g}" if max(-self.low, self.high) < LARGEST_VALUE else "no range"


def _bounds(leaf: Leaf) -> np.ndarray:
    """[2, size]"""
    if isinstance(leaf, spaces.Box):
        return np.array([leaf.low.ravel(), leaf.high.ravel()], float)
    counts, starts = categories(leaf)
    return np.array([starts, starts + counts - 1], float)


class Step(NamedTuple):
    operation: str
    result: Vector
    arguments: tuple[Any, ...]
    """Vectors, then whole numbers. In an operation on pairs of values, a vector of one value stands for all."""


@dataclass
class Block:
    steps: list[Step] = field(default_factory=list)
    updates: dict[str, Vector] = field(default_factory=dict)
    """What each state becomes once the steps are done."""


def choose_policy(model: Checkpoint, policy: str | None) -> PolicyState:
    if policy is None and len(model.policies) == 1:
        (policy,) = model.policies
    if policy not in model.policies:
        raise UsageError(f"Choose a policy with --policy. This model has {', '.join(model.policies)}.")
    return model.policies[policy]


class Program:
    """Run `start`; then `hold` if `holding` is above 0, and else `decide`; then `finish`, which gives `actions`.

    `start` gives the `status`.
    """

    def __init__(self, saved: PolicyState, config: Config) -> None:
        self.policy = policy = restore_policy(saved.spec, config, saved.weights)
        self.normalizer = Normalizer(saved.observations, policy, config.env)
        self.constants: dict[str, np.ndarray] = {}
        self.inputs = {
            part.route: Vector(f"x{index}", size_of(part.leaf)) for index, part in enumerate(policy.observations.parts)
        }
        self.mask = self.inputs[MASK,] if policy.observations.mask else None
        self.state = dict.fromkeys(
            ("h", "c") if isinstance(policy.lstm, LSTM) else ("h",) * bool(policy.lstm), policy.state_size
        )
        if policy.stack > 1:
            self.state["frames"] = (policy.stack - 1) * policy.observations.size
        if policy.recalled:
            self.state["last_action"] = policy.recalled
        if config.env.frame_skip > 1:
            self.state["held"] = 1 + policy.actions.size  # the frames left, and the action
        self.start, self.hold, self.decide, self.finish = self.blocks = Block(), Block(), Block(), Block()
        self.holding: Vector | None = None
        self.facts, self.means, self.range = (
            config.facts,
            saved.observations.mean,
            InputRange(saved.observations, policy.observations),
        )
        self._block = self.start
        self.status = self._judge()
        self._block = self.decide
        frames = self._observe()
        actions = self._choose(frames, self._remember(self._encode(self._show(frames))))
        if policy.recalled:
            self.decide.updates["last_action"] = self._recall(actions)
        if "held" in self.state:
            actions = self._hold(actions, config.env.frame_skip)
        self._block = self.finish
        self.actions = self._decode(actions)

    @property
    def observation_routes(self) -> list[Any]:
        """The parts of an observation in the space's own order, without the mask."""
        return [route for route in self.policy.observations.routes if self.inputs[route] != self.mask]

    def _range_of(self, part: ObservationPart) -> np.ndarray:
        """[2, size], of the raw values."""
        if not (part.image or part.one_hot):
            return np.array([self.range.low[part.columns], self.range.high[part.columns]])
        return np.outer([-1, 1], np.full(size_of(part.leaf), LARGEST_VALUE))

    def _signals(self, space: spaces.Space, role: str, rows: list[np.ndarray]) -> list[Signal]:
        named = zip(signal_names(space, role, self.facts), np.hstack(rows).T.tolist(), strict=True)
        return [Signal(name, self.facts.units.get(name, ""), *numbers) for name, numbers in named]

    @property
    def observation_signals(self) -> list[Signal]:
        parts, rows = {part.route: part for part in self.policy.observations.parts}, []
        for part in map(parts.__getitem__, self.observation_routes):
            bounds = self._range_of(part) if part.is_measurement else _bounds(part.leaf)
            rows.append(np.vstack([bounds, self.means[part.columns] if part.is_measurement else bounds[0]]))
        return self._signals(self.policy.observations.space, "observation", rows)

    @property
    def action_signals(self) -> list[Signal]:
        codec = self.policy.actions
        return self._signals(codec.space, "action", [_bounds(part.leaf) for part in codec.parts])

    @property
    def signal_table(self) -> dict[str, list[list[Any]]]:
        """As plain data. Thousands of pixels are not listed."""
        both = {"observation": self.observation_signals, "action": self.action_signals}
        return {
            role: [[name, unit, max(low, -LARGEST_VALUE), min(high, LARGEST_VALUE)] for name, unit, low, high, _ in own]
            for role, own in both.items()
            if len(own) <= MOST_LISTED
        }

    def _judge(self) -> Vector:
        each = [
            self._each("status", self.inputs[part.route], *self._range_of(part))
            for part in self.policy.observations.parts
        ]
        for part in self.policy.observations.parts:
            x = self.inputs[part.route]
            if part.one_hot:  # as many choices must be among those that training met as there are elements
                met = self._linear(self._one_hot(part), self.range.met[None, part.columns])
                each.append(self._each("status", met, x.size, x.size))
            for low, high in self.range.gaps[..., part.columns]:
                if (low <= high).any():
                    each.append(self._each("equal", self._each("status", x, low, high), 0))
        return self._do("largest", 1, self._join(each))

    def _one_hot(self, part: ObservationPart) -> Vector:
        assert part.one_hot
        elements, values = part.one_hot
        return self._each(
            "equal", self._do("take", len(elements), self.inputs[part.route], self._constant(elements)), values
        )

    def _constant(self, values: Any, repeats: bool = False) -> Vector:
        array = np.ravel(values.numpy() if hasattr(values, "numpy") else np.asarray(values, float))
        array = array[:1] if repeats and (array == array[0]).all() else array
        self.constants[name := f"k{len(self.constants)}"] = array
        return Vector(name, len(array))

    def _do(self, operation: str, size: int, *arguments: Any) -> Vector:
        result = Vector(f"v{sum(len(block.steps) for block in self.blocks)}", size)
        self._block.steps.append(Step(operation, result, arguments))
        return result

    def _each(self, operation: str, first: Vector, *others: Any) -> Vector:
        vectors = [item if isinstance(item, Vector) else self._constant(item, repeats=True) for item in others]
        return self._do(operation, first.size, first, *vectors)

    def _join(self, parts: list[Vector]) -> Vector:
        return parts[0] if len(parts) == 1 else self._do("join", sum(part.size for part in parts), *parts)

    def _linear(self, x: Vector, weight: Any, bias: Any = None) -> Vector:
        """Applied to each run of the weight's inputs."""
        outputs, inputs = weight.shape
        constants = self._constant(weight), self._constant(np.zeros(outputs) if bias is None else bias)
        return self._do("linear", x.size // inputs * outputs, x, *constants, inputs)

    def _transpose(self, x: Vector, columns: int) -> Vector:
        return x if columns in (1, x.size) else self._do("transpose", x.size, x, columns)

    def _image(self, x: Vector, image: ImageFormat) -> Vector:
        if image.gray:
            x = self._linear(x if image.channels_last else self._transpose(x, x.size // 3), LUMINANCE[None])
        elif image.channels_last:
            x = self._transpose(x, image.shape[0])
        if image.shrinks:
            channels, height, width = image.shape
            x = self._transpose(self._linear(x, image.columns.T), width)
            x = self._transpose(self._linear(x, image.rows), channels * height)
        return x

    def _standardise(self, part: ObservationPart) -> Vector:
        x, mean, scale = (
            self.inputs[part.route],
            self.normalizer.mean[part.columns],
            self.normalizer.scale[part.columns],
        )
        if part.image:
            x, mean, scale = (
                self._image(x, part.image),
                part.image.low + mean * part.image.span,
                scale / part.image.span,
            )
        elif part.one_hot:
            x = self._one_hot(part)
            scale = scale if part.gains is None else scale * part.gains
        x = self._each("standardise", x, mean, scale, self.normalizer.clip)
        return self._each("squash", x, LINEAR_RANGE) if part.columns.start < self.normalizer.squashed else x

    def _observe(self) -> Vector:
        inputs = self._join([self._standardise(part) for part in self.policy.observations.parts])
        if size := self.state.get("frames"):
            inputs = self._join([Vector("frames", size), inputs])
            self.decide.updates["frames"] = inputs.part(inputs.size - size, size)
        return inputs

    def _row_layer(self, frames: Vector, layer: nn.Linear) -> Vector:
        """The layer, applied to each row of the table."""
        rows = self.policy.rows
        assert rows
        return self._layers(frames.part(frames.size + rows.first, math.prod(rows.shape)), [layer])

    def _show(self, frames: Vector) -> Vector:
        """What the encoder reads: the last action, the frames and the mean of the rows."""
        parts = [Vector("last_action", self.policy.recalled), frames] if self.policy.recalled else [frames]
        if rows := self.policy.rows:
            described = self._layers(self._row_layer(frames, rows.describe), [rows.activation])
            mean = np.full((1, rows.shape[0]), 1 / rows.shape[0])
            parts.append(self._linear(self._transpose(described, rows.size), mean))
        return self._join(parts)

    def _recall(self, actions: Vector) -> Vector:
        policy, parts = self.policy, []
        if count := policy.actions.continuous:
            parts.append(self._each("standardise", actions.part(0, count), 0, 1, policy.recall_bounds))
        if policy.recalled > count:
            columns, options = policy.recall_choices
            parts.append(self._each("equal", self._do("take", len(columns), actions, self._constant(columns)), options))
        return self._join(parts)

    def _score_rows(self, frames: Vector, features: Vector) -> Vector:
        rows = self.policy.rows
        assert rows
        judged, places = self._row_layer(frames, rows.judge), np.tile(np.arange(rows.size), rows.shape[0])
        context = self._do("take", judged.size, self._layers(features, [rows.context]), self._constant(places))
        layers = rows.activation, rows.hidden, rows.activation, rows.score
        return self._layers(self._each("add", judged, context), layers)

    def _layers(self, x: Vector, layers: Any, shape: tuple[int, ...] = ()) -> Vector:
        for layer in layers:
            if isinstance(layer, nn.Linear):
                x = self._linear(x, layer.weight, layer.bias)
            elif isinstance(layer, nn.Conv1d | nn.Conv2d):
                kernel, stride, padding = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
                channels, *sides = shape
                shape = (layer.out_channels, *((side + 2 * padding - kernel) // stride + 1 for side in sides))
                plane = (*sides, kernel, padding) if len(sides) == 2 else (1, *sides, 1, 0)
                constants = self._constant(layer.weight), self._constant(layer.bias)
                x = self._do("convolve", math.prod(shape), x, *constants, channels, *plane, kernel, padding, stride)
            elif isinstance(layer, nn.LayerNorm):
                x = self._each("add", self._each("multiply", self._each("layer_norm", x), layer.weight), layer.bias)
            elif isinstance(layer, nn.LeakyReLU):
                x = self._each("leaky_relu", x, LEAKY_SLOPE)
            elif not isinstance(layer, nn.Flatten):
                x = self._each(ACTIVATIONS[type(layer)], x)
        return x

    def _encode(self, x: Vector) -> Vector:
        encoder, size = self.policy.encoder, self.policy.observations.size
        if not isinstance(encoder, Encoder):
            return self._do("own_encoder", encoder.features, x)
        branches = []
        for branch, (columns, shape) in zip(encoder.branches, encoder.views, strict=True):
            first, last, _ = columns.indices(size)
            frames = [x.part(frame * size + first, last - first) for frame in range(encoder.stack)]
            branches.append(self._layers(self._join(frames), branch, shape))
        return self._layers(self._join(branches) if branches else x, encoder.dense)

    def _remember(self, x: Vector) -> Vector:
        if not (lstm := self.policy.lstm):
            return x
        size = self.policy.state_size
        if not isinstance(lstm, LSTM):
            return self._gru(x, lstm.cell)
        recurrent = self._linear(Vector("h", size), lstm.weight_hh, lstm.bias_hh)
        gates = self._each("add", self._linear(x, lstm.weight_ih, lstm.bias_ih), recurrent)
        admit, keep, candidate, show = (
            self._each("tanh" if index == 2 else "sigmoid", gates.part(index * size, size)) for index in range(4)
        )
        cell = self._each(
            "add", self._each("multiply", keep, Vector("c", size)), self._each("multiply", admit, candidate)
        )
        hidden = self._each("multiply", show, self._each("tanh", cell))
        self.decide.updates |= {"h": hidden, "c": cell}
        return self._join([hidden, x]) if self.policy.skips_lstm else hidden

    def _gru(self, x: Vector, cell: Any) -> Vector:
        if type(cell) is not nn.GRUCell:
            raise UsageError("A model with your own cell cannot be exported. Deploy it with hogwild.Agent.")
        size, before = self.policy.state_size, Vector("h", self.policy.state_size)
        given, recalled = (
            self._linear(x, cell.weight_ih, cell.bias_ih),
            self._linear(before, cell.weight_hh, cell.bias_hh),
        )
        gates = self._each("sigmoid", self._each("add", given.part(0, 2 * size), recalled.part(0, 2 * size)))
        recalled = self._each("multiply", gates.part(0, size), recalled.part(2 * size, size))
        candidate = self._each("tanh", self._each("add", given.part(2 * size, size), recalled))
        change = self._each("add", before, self._each("multiply", candidate, -1))
        hidden = self._each("add", candidate, self._each("multiply", gates.part(size, size), change))
        self.decide.updates["h"] = hidden
        return self._join([hidden, x]) if self.policy.skips_lstm else hidden

    def _choose(self, frames: Vector, features: Vector) -> Vector:
        head, codec, parts = self.policy.actor, self.policy.actions, []
        weight, bias = head.linear.weight.clone(), head.linear.bias.clone()
        if head.gain is not None:
            gain = head.log_gain().exp()
            weight[: codec.continuous] *= gain[:, None]
            bias[: codec.continuous] = head.origin + gain * (bias[: codec.continuous] - head.origin)
        outputs = self._linear(features, weight, bias)
        if codec.continuous:
            mean = outputs.part(0, codec.continuous)
            if head.kind != "gaussian":
                mean = self._each("select", self._each("tanh", mean), mean, codec.bounded)
            parts.append(mean)
        logits = outputs.part(outputs.size - sum(codec.choices), sum(codec.choices))
        if self.policy.rows:
            logits = self._each("add", self._each("multiply", logits, SLOT_WEIGHT), self._score_rows(frames, features))
        if self.mask:
            logits = self._each("select", logits, IMPOSSIBLE, self.mask)
        for first, count in zip(codec.first_choices.tolist(), codec.choices, strict=True):
            parts.append(self._do("argmax", 1, logits.part(first, count)))
        return self._join(parts)

    def _hold(self, actions: Vector, frames: int) -> Vector:
        codec, left, held = self.policy.actions, Vector("held", 1), Vector("held", actions.size, 1)
        self.decide.updates["held"] = self._join([self._constant(frames - 1), actions])
        self._block = self.hold
        self.hold.updates["held"] = self._join([self._each("add", left, -1), held])
        self._block, self.holding = self.start, left
        for column, first in enumerate(codec.first_choices.tolist(), codec.continuous) if self.mask else ():
            legal = self._do("take", 1, self.mask, self._each("add", held.part(column, 1), first))
            self.holding = self._each("multiply", self.holding, legal)
        return held

    def _decode(self, actions: Vector) -> list[Vector]:
        decoded = []
        for _, leaf, columns, centre, radius in self.policy.actions.parts:
            x = actions.part(columns.start, columns.stop - columns.start)
            x = self._each("scale", x, 1 if radius is None else radius, centre)
            if isinstance(leaf, spaces.Box):
                x = self._each("clip", x if leaf.low.dtype.kind == "f" else self._each("round", x), leaf.low, leaf.high)
            decoded.append(x)
        return decoded


def portable(model: Checkpoint, policy: str | None, flag: str) -> Program:
    """For the formats that have no torch behind them."""
    if model.config.network.encoder:
        raise UsageError(f"{flag} cannot write your own encoder {model.config.network.encoder}. Use --onnx.")
    return Program(choose_policy(model, policy), model.config)
