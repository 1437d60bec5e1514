"""Makes one copy of the user's environment, or a batch of them, with its scenario, opponent, wrappers and masks."""

from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.adapters import Copies, Parallel
from hogwild.envs.batches.first_copy import FirstCopy
from hogwild.envs.batches.simulator import Simulator, is_batched
from hogwild.envs.catalog import suite_of
from hogwild.envs.masks import Masked
from hogwild.envs.multi_agent import UNWATCHED, MultiAgentEnv, Watch
from hogwild.envs.scenario import ScenarioEnv
from hogwild.envs.sources import EnvSource
from hogwild.envs.turns import Turns
from hogwild.envs.varying import Varied, read_variations
from hogwild.errors import UsageError


def _wrapped(env: Any, source: EnvSource) -> Any:
    for wrapper in source.wrappers:
        if (env := wrapper(env)) is None:
            raise UsageError(f"The wrapper {wrapper} returned nothing. It must return the environment.")
    return env


def create_simulator(source: EnvSource, config: Config, size: int, watch: Watch = UNWATCHED) -> Simulator:
    """A batch of `size` copies, unless it has a size of its own."""
    with watch.creating():
        return Simulator(_wrapped(source.make(num_envs=size), source), bool(config.facts.mask_source), watch)


def create_env(
    source: EnvSource, config: Config, watch: Watch = UNWATCHED, render_mode: str | None = None, greedy: bool = False
) -> MultiAgentEnv:
    """One real environment. With `greedy`, its episodes are certain to end."""

    def make_with(drawn: dict[str, Any]) -> Any:
        env = source.make(render_mode, drawn=drawn)
        if is_batched(env) and (source.scenario.parameters or config.multi_agent.copies > 1):
            raise UsageError(f"Scenarios and multi_agent.copies are for single environments; {source.id} is a batch.")
        if source.scenario.parameters:
            env = ScenarioEnv(env, source.scenario, config.scenario.notify)
        if hasattr(env, "agent_iter"):
            env = Turns(env, source.opponent)
        elif source.opponent:
            raise UsageError(f"--opponent is for turn-based games, and {source.id} is not one.")
        return FirstCopy(env) if is_batched(env := _wrapped(env, source)) else env

    def make() -> Any:
        with watch.creating():
            if config.env.vary:
                return Varied(make_with, read_variations(config.env.vary, source.whole_arguments))
            return make_with({})

    env = make()
    wrapped: Copies | Parallel
    if hasattr(env, "possible_agents"):
        if config.multi_agent.copies > 1:
            raise UsageError(f"multi_agent.copies is for Gymnasium environments; {source.id} has agents of its own.")
        wrapped = Parallel(env)
    elif missing := [name for name in ("observation_space", "action_space", "reset", "step") if not hasattr(env, name)]:
        raise UsageError(f"{source.id} is not a Gymnasium environment: it has no {' or '.join(missing)}.")
    else:
        wrapped = Copies([env, *(make() for _ in range(config.multi_agent.copies - 1))])
    limit = config.collector.max_frames_per_traj
    declared = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    if greedy and not (limit or declared or suite_of(source.id).get("ends_by_itself")):
        limit = config.greedy_limit
    return MultiAgentEnv(Masked(wrapped) if config.facts.mask_source else wrapped, config.env.frame_skip, limit, watch)
