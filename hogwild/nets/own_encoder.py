"""Puts the user's own `nn.Module` where a built-in encoder would be."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from hogwild.config.schema import Config
from hogwild.envs.spaces import MASK, ObservationCodec, ObservationPart, Route, shape_of
from hogwild.errors import UsageError, refusing


def _shape(part: ObservationPart) -> tuple[int, ...]:
    """The environment's own, except that choices are one-hot, and images may be smaller and grey."""
    if part.image:
        channels, *plane = part.image.shape
        return (*plane, channels)[: len(shape_of(part.leaf))] if part.image.channels_last else part.image.shape
    return (part.columns.stop - part.columns.start,) if part.one_hot else shape_of(part.leaf)


class OwnEncoder(nn.Module):
    """[N, stack * size] to [N, features], by way of tensors that are shaped like the observations."""

    def __init__(self, space: spaces.Space, observations: ObservationCodec, config: Config) -> None:
        super().__init__()
        self.space = space
        self.stack = config.env.frame_stack
        name = config.network.encoder
        self.parts = {part.route: part for part in observations.parts}
        self.mask_source = observations.mask and config.facts.mask_source
        if "encoder" not in config.network.code:
            raise UsageError(
                f"This model has the encoder {name}, which is only imported when you pass it as `encoder`."
            )
        # On the CPU and seeded, so that whatever it draws but does not save is the same in every process.
        with refusing(f"The encoder {name} fails"), torch.device("cpu"), torch.random.fork_rng([]), torch.no_grad():
            torch.default_generator.manual_seed(config.seed)
            self.network = config.network.code["encoder"](self._arrange(self._leaf, spaces.Dict, spaces.Tuple)).float()
            self.learning = [module for module in self.network.modules() if module.training]
            self.network.eval()
            shape = self(torch.zeros(2, self.stack * observations.size)).shape
        if len(shape) != 2 or shape[0] != 2:
            raise UsageError(f"The encoder {name} must return [N, features], but gave {list(shape)} for N = 2.")
        self.features = shape[1]

    def _leaf(self, part: ObservationPart) -> spaces.Space:
        shape = (self.stack, *_shape(part)) if self.stack > 1 else _shape(part)
        unchanged = self.stack == 1 and (part.one_hot or shape == shape_of(part.leaf))
        return part.leaf if unchanged else spaces.Box(-np.inf, np.inf, shape)

    def _arrange(self, leaf: Callable[[ObservationPart], Any], mapping: Any, sequence: Any) -> Any:
        def build(space: Any, route: Route) -> Any:
            if isinstance(space, spaces.Dict):
                items = [(key, build(child, (*route, key))) for key, child in space.items()]
                shown = self.mask_source == "observation" and route == ("observation",)
                return mapping([*items, (MASK, leaf(self.parts[MASK,]))] if shown else items)
            if isinstance(space, spaces.Tuple):
                return sequence([build(child, (*route, index)) for index, child in enumerate(space)])
            return leaf(self.parts[route])

        return build(self.space["observation"], ("observation",)) if self.mask_source else build(self.space, ())  # type: ignore[index]

    def set_learning(self, learning: bool) -> None:
        """Dropout and batch statistics apply only in an update, and never in what the user put in eval mode."""
        for module in self.learning:
            module.training = learning

    def forward(self, inputs: Tensor) -> Tensor:
        frames = inputs.unflatten(1, (self.stack, -1))

        def leaf(part: ObservationPart) -> Tensor:
            values = frames[..., part.columns]
            if part.image and part.image.channels_last:
                values = values.unflatten(2, part.image.shape).permute(0, 1, 3, 4, 2)
            return values.reshape(-1, *[self.stack] * (self.stack > 1), *_shape(part)).contiguous()

        return self.network(self._arrange(leaf, dict, tuple))
