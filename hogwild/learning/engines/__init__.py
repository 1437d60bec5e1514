"""An engine runs a policy: forward for acting, and forward and backward for learning. All give the same numbers."""

from hogwild.config.schema import Config
from hogwild.learning.engines.compiled import CompiledEngine, can_compile
from hogwild.learning.engines.dense import ACTIVATIONS, DenseEngine
from hogwild.learning.engines.plain import Engine
from hogwild.model import Policy

# A single learner gets through images of more values than this faster with torch's threads.
LARGE_IMAGE = 10_000


def _fastest(policy: Policy, config: Config, device: str) -> type[Engine]:
    network = config.network
    plain = not (network.encoder or network.use_layer_norm or policy.rows)
    if not plain or network.activation not in ACTIVATIONS or device != "cpu" or config.training.compile:
        return Engine
    if config.algorithm.replay:  # whose losses the kernel does not have
        return Engine if policy.critic_encoder or network.model == "CONV" else DenseEngine
    if config.algorithm.shared_batch and network.model == "CONV" and policy.input_size > LARGE_IMAGE:
        return Engine
    return CompiledEngine if can_compile(policy) else Engine


def create_engine(policy: Policy, config: Config, device: str) -> Engine:
    (engine := _fastest(policy, config, device)(policy, config, device)).verify()
    return engine
