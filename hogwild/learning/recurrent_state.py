"""What a policy carries from one step of an episode to the next."""

import numpy as np

from hogwild.model import Policy


def with_frame(policy: Policy, inputs: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """A policy's inputs are [its last action | frames, oldest first]. This moves a normalised frame in."""
    if inputs.shape[1] == frame.shape[1]:
        return frame
    return np.concatenate([inputs[:, : policy.recalled], inputs[:, policy.recalled + frame.shape[1] :], frame], 1)


def with_action(policy: Policy, inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The inputs with these as the last actions: continuous values within their bounds, and choices one-hot."""
    if not policy.recalled:
        return inputs
    inputs, count = inputs.copy(), policy.actions.continuous
    inputs[:, :count] = np.minimum(np.maximum(actions[:, :count], -policy.recall_limits), policy.recall_limits)
    if policy.recalled > count:
        inputs[:, count : policy.recalled] = actions[:, policy.recall_choices[0]] == policy.recall_choices[1]
    return inputs


class RecurrentState:
    """What a policy remembers of the episode in each slot: its LSTM state, its last action and its stack of frames."""

    def __init__(self, policy: Policy, slots: int) -> None:
        self.state = np.zeros((2, slots, policy.state_size), np.float32)
        self.frames = np.zeros((slots, policy.input_size), np.float32)
        self.policy = policy

    def forget(self, rows: np.ndarray) -> None:
        # Copies, because an engine's tape may still refer to the old arrays.
        self.state, self.frames = self.state.copy(), self.frames.copy()
        self.state[:, rows] = self.frames[rows] = 0

    def with_frame(self, frame: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The policy's input if this normalised frame came next, oldest frame first."""
        return with_frame(self.policy, self.frames[rows], frame)
