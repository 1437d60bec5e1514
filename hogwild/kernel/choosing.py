"""Chooses what runs a policy: the kernel where it helps and is right, and otherwise torch."""

import contextlib

import numpy as np
import torch
from torch import fx

from hogwild import kernel
from hogwild.config.schema import Config
from hogwild.engine import Engine
from hogwild.kernel.compiling import example_arguments
from hogwild.kernel.engine import KernelEngine
from hogwild.model import Policy

# A single learner gets through images of more values than this faster with torch's threads.
LARGE_IMAGE = 10_000


def matches_policy(engine: KernelEngine) -> bool:
    """A trace misses what is done outside torch, or in place, and repeats what was drawn at random."""
    inputs, state, starts = example_arguments(engine.policy)
    inputs = inputs.unflatten(0, starts.shape)
    written = Engine.forward(engine, inputs.clone(), state.clone(), starts)
    pairs = [*zip(engine.forward(inputs, state, starts), written, strict=True)]
    step = inputs[0].numpy(), state.numpy(), starts[0].numpy()
    pairs += zip(engine.act(*step), Engine.act(engine, *step), strict=True)
    return all(np.allclose(ours, theirs, rtol=1e-3, atol=1e-4, equal_nan=True) for ours, theirs in pairs)


def create_engine(policy: Policy, config: Config, device: str) -> Engine:
    network = config.network
    large_images = config.algorithm.shared_batch and network.model == "CONV" and policy.input_size > LARGE_IMAGE
    suits = device == "cpu" and not (network.own_code or large_images)
    if suits and config.training.kernel and kernel.library():
        # A `forward` that branches on its inputs cannot be traced.
        untraceable = fx.proxy.TraceError, TypeError, RuntimeError, AttributeError
        with torch.random.fork_rng(devices=[]), torch.no_grad(), contextlib.suppress(*untraceable):
            engine = KernelEngine(policy, config, device)
            if engine.compiled.found.layers and matches_policy(engine):
                return engine
    return Engine(policy, config, device)
