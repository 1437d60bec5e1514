"""The released measurements of random play. Runs now find `survival` and `stuck` out for themselves."""

from dataclasses import dataclass

from hogwild.config.schema import Config
from hogwild.envs.checks import dynamics
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.preflight import Task, probe_dynamics

SLOW_FAILURE_STEPS = 50


@dataclass(frozen=True)
class Dynamics:
    smooth: bool = False
    endless: bool = False
    survival: bool = False
    noise: float = 1.0
    stuck: bool = False
    flat: bool = False


def _released(found: dynamics.Dynamics) -> Dynamics:
    lengths, failures = (
        [len(spell) for spell in found.spells],
        sum(s.terminated for spell in found.spells for s in spell),
    )
    fails = failures > 0 and len(set(lengths)) > 1
    stuck = bool(lengths) and (not fails or bool(found.wage and sum(lengths) >= SLOW_FAILURE_STEPS * failures))
    return Dynamics(found.smooth, found.endless, fails and bool(found.wage), found.noise, stuck, found.flat)


def measure(env: MultiAgentEnv, observations: ObservationCodec) -> Dynamics:
    return _released(dynamics.measure(env, observations))


def measure_dynamics(source: EnvSource, config: Config, task: Task) -> Dynamics:
    return _released(probe_dynamics(source, config, task))
