"""`Agent.act` as a graph. Every format is written from this one description."""

import numpy as np

from hogwild.config.schema import Config
from hogwild.envs.spaces import Route, size_of
from hogwild.envs.spaces.images import LUMINANCE, ImageFormat
from hogwild.envs.spaces.observations import ObservationPart
from hogwild.envs.spaces.parts import LARGEST_VALUE, MASK, leaves
from hogwild.errors import UsageError
from hogwild.export.graph import Graph, Vector
from hogwild.export.recording import record
from hogwild.model import restore_policy
from hogwild.nets.cells import LSTM
from hogwild.nets.input_range import InputRange
from hogwild.nets.normalizer import LINEAR_RANGE, Normalizer
from hogwild.storage.checkpoint import Checkpoint, PolicyState
from hogwild.storage.deploying import for_deployment


class Program(Graph):
    """Its steps read the flat `observation`, any `mask` and the `state`. They give `action`, `status` and `updates`."""

    def __init__(self, saved: PolicyState, config: Config) -> None:
        super().__init__()
        deployed = for_deployment(Checkpoint(config, {"": saved}))
        self.saved = saved = deployed.policies[""]
        self.config = config = deployed.config
        self.policy = policy = restore_policy(saved.spec, config, saved.weights)
        self.normalizer = Normalizer(saved.observations, policy, config.env)
        self.range = InputRange(saved.observations, policy.observations)
        self.mask = Vector("mask", sum(policy.actions.choices)) if policy.observations.mask else None
        self.inputs: dict[Route, Vector] = {}
        """The parts of an observation in the space's own order, without the mask."""
        self.observation_size = 0
        for route, leaf in leaves(policy.observations.space):
            if not (self.mask and route == (MASK,)):
                self.inputs[route] = Vector("observation", size_of(leaf), self.observation_size)
                self.observation_size += size_of(leaf)
        sizes = {
            "h": policy.state_size,
            "c": policy.state_size * isinstance(policy.lstm, LSTM),
            "frames": (policy.stack - 1) * policy.observations.size,
            "last_action": policy.recalled,
            "held": (1 + policy.actions.size) * (config.env.frame_skip > 1),  # the frames left, and the action
        }
        self.state = {name: Vector(name, size) for name, size in sizes.items() if size}
        self.updates: dict[str, Vector] = {}
        """What each state becomes once the steps are done."""

        self.status = self._judge()
        actions = self._decide(self._observe())
        self.action = self._decode(self._hold(actions) if "held" in self.state else actions)
        self.keep_only([self.status, self.action, *self.updates.values()])

    def _given(self, part: ObservationPart) -> Vector:
        return self.inputs.get(part.route) or Vector("mask", size_of(part.leaf))

    def _judge(self) -> Vector:
        statuses = []
        for part in self.policy.observations.parts:
            x = self._given(part)
            columns = part.columns
            ends = (-LARGEST_VALUE, LARGEST_VALUE) if part.image or part.one_hot else self.range.ends(columns)
            statuses.append(self.each("status", x, *ends))
            if part.one_hot:  # as many choices must be among those that training met as there are elements
                met = self.linear(self.one_hot(x, *part.one_hot), self.range.met[None, columns])
                statuses.append(self.each("status", met, x.size, x.size))
            for low, high in self.range.gaps[..., columns]:
                if (low <= high).any():
                    statuses.append(self.each("equal", self.each("status", x, low, high), 0))
        return self.do("largest", 1, joined := self.join(statuses), joined.size)

    def _image(self, x: Vector, image: ImageFormat) -> Vector:
        channels, height, width = image.shape
        if image.gray:
            x = self.linear(x if image.channels_last else self.transpose(x, x.size // 3), LUMINANCE[None])
        elif image.channels_last:
            x = self.transpose(x, channels)
        if image.shrinks:
            x = self.transpose(self.linear(x, image.columns.T), width)
            x = self.transpose(self.linear(x, image.rows), channels * height)
        return x

    def _standardise(self, part: ObservationPart) -> Vector:
        x = self._given(part)
        mean = self.normalizer.mean[part.columns]
        scale = self.normalizer.scale[part.columns]
        if image := part.image:
            x = self._image(x, image)
            mean = image.low + mean * image.span
            scale = scale / image.span
        elif part.one_hot:
            x = self.one_hot(x, *part.one_hot)
            scale = scale * part.gains
        x = self.each("standardise", x, mean, scale, self.normalizer.clip)
        return self.each("squash", x, LINEAR_RANGE) if part.columns.start < self.normalizer.squashed else x

    def _states(self, *names: str) -> list[Vector]:
        return [self.state[name] for name in names if name in self.state]

    def _observe(self) -> Vector:
        newest = map(self._standardise, self.policy.observations.parts)
        inputs = self.join([*self._states("last_action", "frames"), *newest])
        for _, size, _ in self._states("frames"):
            self.updates["frames"] = inputs.part(inputs.size - size, size)
        return inputs

    def _decide(self, inputs: Vector) -> Vector:
        policy = self.policy
        codec = policy.actions
        count = codec.continuous
        if self.config.network.own_code.get("cell"):
            raise UsageError("A model with your own cell cannot be exported. Deploy it with hogwild.Agent.")
        outputs, *memory = record(self, policy, inputs, self._states("h", "c"))
        self.updates |= zip(("h", "c"), memory, strict=False)
        mean = outputs.part(0, count)
        if count and policy.actor.kind != "gaussian":
            mean = self.each("select", codec.bounded, self.each("tanh", mean), mean)
        starts = zip(codec.first_choices.tolist(), codec.choices, strict=True)
        choices = [self.do("argmax", 1, outputs.part(count + first, size), size) for first, size in starts]
        actions = self.join([mean] * bool(count) + choices)
        if policy.recalled:
            recalled = [self.each("standardise", mean, 0, 1, policy.recall_bounds)] if count else []
            recalled += [self.one_hot(actions, *policy.recall_choices)] if policy.recalled > count else []
            self.updates["last_action"] = self.join(recalled)
        return actions

    def _hold(self, actions: Vector) -> Vector:
        """While frames are left and the held action is legal, the decision is dropped and the memory stays."""
        codec = self.policy.actions
        left = Vector("held", 1)
        held = Vector("held", actions.size, 1)
        holding = left
        if self.mask:
            legal = self.each("multiply", self.one_hot(held, *codec.options), self.mask)
            count = self.linear(legal, np.ones((1, legal.size)))
            holding = self.each("multiply", left, self.each("equal", count, len(codec.choices)))
        self.updates = {key: self.each("select", holding, self.state[key], new) for key, new in self.updates.items()}
        left = self.each("select", holding, self.each("subtract", left, 1), self.config.env.frame_skip - 1)
        actions = self.each("select", holding, held, actions)
        self.updates["held"] = self.join([left, actions])
        return actions

    def _decode(self, actions: Vector) -> Vector:
        """In the environment's units, and in its space's order."""
        codec = self.policy.actions
        x = self.each("scale", actions, codec.radius, codec.centre)
        if codec.rounds:
            x = self.each("select", codec.whole, self.each("round", x), x)
        x = self.each("clip", x, codec.low, codec.high)
        return self.join([x.part(part.columns.start, size_of(part.leaf)) for part in codec.parts])
