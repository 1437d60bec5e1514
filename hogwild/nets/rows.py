"""For a table with a row for each job, of which the action chooses one: networks that all rows share."""

from torch import Tensor, nn

from hogwild.config.groups import NetworkConfig
from hogwild.envs.spaces import ActionCodec, ObservationCodec, ObservationPart, shape_of
from hogwild.nets.encoders import ACTIVATIONS


def find_table(observations: ObservationCodec, actions: ActionCodec) -> ObservationPart | None:
    """The first two-dimensional Box with as many rows as the action has options."""
    if len(actions.choices) == 1:
        for part in observations.parts:
            shape = shape_of(part.leaf)
            if (
                part.columns.stop <= observations.measured
                and not part.image
                and len(shape) == 2
                and shape[0] == actions.choices[0]
            ):
                return part
    return None


class Rows(nn.Module):
    """What is learnt of one row then holds for all. It adds to the plain network, which still sees their order."""

    def __init__(self, table: ObservationPart, frame_size: int, config: NetworkConfig) -> None:
        super().__init__()
        self.shape = shape_of(table.leaf)
        self.size = config.row_size
        self.first = table.columns.start - frame_size
        """Counted from the end of the inputs, where the newest frame is."""
        self.activation = ACTIVATIONS[config.activation]()
        self.describe, self.judge = (nn.Linear(self.shape[1], self.size) for _ in range(2))
        reads_encoder = config.skip_connection or not config.recurrent
        self.context = nn.Linear(
            config.hidden_size * config.recurrent + config.hidden_sizes[-1] * reads_encoder, self.size
        )
        self.hidden = nn.Linear(self.size, self.size)
        self.score = nn.Linear(self.size, 1)

    def _table(self, inputs: Tensor) -> Tensor:
        return inputs.narrow(1, self.first, self.shape[0] * self.shape[1]).unflatten(1, self.shape)

    def summary(self, inputs: Tensor) -> Tensor:
        """The mean of what each row looks like."""
        return self.activation(self.describe(self._table(inputs))).mean(1)

    def scores(self, inputs: Tensor, features: Tensor) -> Tensor:
        """A logit for each row, from that row and from what the policy makes of the whole."""
        rows = self.activation(self.judge(self._table(inputs)) + self.context(features)[:, None])
        return self.score(self.activation(self.hidden(rows))).squeeze(2)
