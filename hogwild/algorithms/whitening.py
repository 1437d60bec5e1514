"""Decorrelates the gradients of dense layers, after Shampoo (Gupta, Koren and Singer, 2018).

A layer's inputs and errors lie mostly along a few directions, and Adam, which scales each weight by itself, spends its
steps on those. Here a gradient G becomes L^-1/2 G R^-1/2, where L and R are running means of G G' and G' G.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

# The cost is cubic. So rows are whitened in blocks of at most this many, and very large layers are left alone.
MAX_ROWS = 160
MAX_COLUMNS = 512
MAX_WEIGHTS = 200_000
# Added to each eigenvalue, as a share of their mean, so that unseen directions are not blown up.
DAMPING = 0.01
DECAY = 0.95
# Gradients between two updates of the means, and between two of their roots. Both are shorter at first.
OBSERVE_EVERY = 4
INVERT_EVERY = 64


def inverse_root(moments: np.ndarray) -> np.ndarray:
    """The damped inverse square roots of symmetric matrices [..., N, N], each scaled to a mean eigenvalue of 1."""
    size = moments.shape[-1]
    mean = np.trace(moments, axis1=-2, axis2=-1)[..., None, None] / size
    damped = moments / np.maximum(mean, 1e-30) + DAMPING * np.eye(size, dtype=np.float32)
    values, vectors = (part.numpy() for part in torch.linalg.eigh(torch.from_numpy(damped)))
    return (vectors / np.sqrt(np.maximum(values, DAMPING))[..., None, :]) @ vectors.swapaxes(-1, -2)


class _Layer:
    def __init__(self, start: int, rows: int, columns: int) -> None:
        height = max(size for size in range(1, MAX_ROWS + 1) if rows % size == 0)
        self.span = slice(start, start + rows * columns)
        self.shape = (rows // height, height, columns)
        self.left = np.zeros((rows // height, height, height), np.float32)
        self.right = np.zeros((columns, columns), np.float32)

    def whiten(self, gradient: np.ndarray, observe: bool, invert: bool) -> None:
        flat = gradient[self.span]
        blocks = flat.reshape(self.shape)
        matrix = flat.reshape(-1, self.shape[2])
        norm = math.sqrt(flat @ flat)
        if observe and norm:
            self.left = DECAY * self.left + (1 - DECAY) * (blocks @ blocks.swapaxes(1, 2))
            self.right = DECAY * self.right + (1 - DECAY) * (matrix.T @ matrix)
        if invert:
            self.roots = inverse_root(self.left), inverse_root(self.right)
        np.matmul(self.roots[0], (matrix @ self.roots[1]).reshape(self.shape), out=blocks)
        # Only the direction changes, so a new worker's rough first roots cannot upset the shared moments.
        flat *= norm / max(math.sqrt(flat @ flat), 1e-30)


class Whitener:
    """Private to one worker, and never saved: a few dozen gradients rebuild it."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        self.layers = []
        self.count = 0
        start = 0
        for parameter in parameters:
            is_matrix = parameter.dim() > 1 and len(parameter) > 1
            if is_matrix and parameter[0].numel() <= MAX_COLUMNS and parameter.numel() <= MAX_WEIGHTS:
                self.layers.append(_Layer(start, *parameter.flatten(1).shape))
            start += parameter.numel()

    def __call__(self, gradient: Tensor) -> None:
        """Whiten a flat, finite gradient in place."""
        self.count += 1
        observe = self.count <= INVERT_EVERY // 2 or self.count % OBSERVE_EVERY == 0
        invert = self.count % INVERT_EVERY == 0 or self.count.bit_count() == 1
        for layer in self.layers:
            layer.whiten(gradient.numpy(), observe, invert)
