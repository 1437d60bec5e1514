"""What a policy carries from one step of an episode to the next."""

import numpy as np

from hogwild.model import Policy


class RecurrentState:
    """What a policy remembers of the episode in each slot: its LSTM state and its stack of frames."""

    def __init__(self, policy: Policy, slots: int) -> None:
        self.state = np.zeros((2, slots, policy.state_size), np.float32)
        self.frames = np.zeros((slots, policy.input_size), np.float32)
        self.stacked = policy.stack > 1

    def forget(self, rows: np.ndarray) -> None:
        # Copies, because an engine's tape may still refer to the old arrays.
        self.state, self.frames = self.state.copy(), self.frames.copy()
        self.state[:, rows] = self.frames[rows] = 0

    def with_frame(self, frame: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The policy's input if this normalised frame came next, oldest frame first."""
        return np.concatenate([self.frames[rows, frame.shape[1] :], frame], 1) if self.stacked else frame
