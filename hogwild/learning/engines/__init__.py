"""An engine runs a policy: forward for acting, and forward and backward for learning. All give the same numbers."""

from hogwild.config.schema import Config
from hogwild.learning.engines.compiled import CompiledEngine, can_compile
from hogwild.learning.engines.dense import ACTIVATIONS, DenseEngine
from hogwild.learning.engines.plain import Engine
from hogwild.model import Policy


def create_engine(policy: Policy, config: Config, device: str) -> Engine:
    network = config.network
    only_dense = network.model == "MLP" and not (network.encoder or network.use_layer_norm or policy.rows)
    if only_dense and network.activation in ACTIVATIONS and device == "cpu" and not config.training.compile:
        compiled = can_compile(policy) and not config.algorithm.replay  # whose losses the kernel does not have
        return (CompiledEngine if compiled else DenseEngine)(policy, config, device)
    return Engine(policy, config, device)
