"""The released measurements of random play. Runs now do without `endless`, `survival` and `stuck`."""

from dataclasses import dataclass, replace
from itertools import islice

from hogwild.config.schema import Config
from hogwild.envs.checks import dynamics
from hogwild.envs.multi_agent import MultiAgentEnv
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import ObservationCodec
from hogwild.runtime.preflight import Task, probe_dynamics

SLOW_FAILURE_STEPS, LONG_EPISODE_STEPS = 50, 500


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
    return Dynamics(found.smooth, False, fails and bool(found.wage), found.noise, stuck, found.flat)


def measure(env: MultiAgentEnv, observations: ObservationCodec) -> Dynamics:
    found = dynamics.measure(env, observations)
    unbroken = found.smooth and found.spells and not any(step.ended for spell in found.spells for step in spell)
    steps = islice(dynamics.random_episode(env, observations, dynamics.SPELLS, 1), LONG_EPISODE_STEPS * bool(unbroken))
    return replace(_released(found), endless=len(list(steps)) == LONG_EPISODE_STEPS)


def measure_dynamics(source: EnvSource, config: Config, task: Task) -> Dynamics:
    found = probe_dynamics(source, config, task, measure)  # type: ignore[arg-type]
    return found if isinstance(found, Dynamics) else Dynamics()
