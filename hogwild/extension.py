"""The one way to add an optional feature. Those under extensions/ use it, and so does a user's own file."""

import importlib
from typing import Any

from hogwild.config.declaring import extension_modules
from hogwild.config.schema import Config


class Extension:
    """Override the hooks that you need. Each worker and the evaluator has an instance of its own."""

    config: Config
    process: Any = None
    """The worker or the evaluator that this instance belongs to."""
    state_owner = "worker"
    """Whose `state_dict` is the run's: the first "worker" or the "evaluator"."""
    adds_signal = True
    """Whether it may give the policy something to learn from while the rewards tell nothing."""

    def __init__(self, settings: Any = None) -> None:
        self.settings = settings

    @property
    def name(self) -> str:
        """Its state is saved under this."""
        return type(self).__name__

    def retire(self) -> None:
        """From `adjust`: says that this process need not call its hooks again."""
        self.process.extensions.remove(self)

    # In a worker, in the order of one step.

    def wrap_training(self, envs: Any) -> Any:
        """Returns a `Wrapper` around the worker's environments. It sees every frame."""
        return envs

    def adjust(self, controls: Any) -> None:
        """Changes the `Controls` of the next rollout and its updates, such as `controls.lr`."""

    def change_rewards(self, steps: Any) -> None:
        """Changes the `rewards` or the endings of a rollout's `Steps`, in the environment's units."""

    def change_scaled_rewards(self, steps: Any) -> None:
        """The same, once returns have a deviation of about 1. SAC and DQN call it for each batch that they draw."""

    def add_to_loss(self, algorithm: Any, batch: Any) -> Any:
        """Returns a term that is added to the loss of this batch."""
        return 0

    def after_update(self, experience: Any) -> dict[str, float] | None:
        """Is called once a rollout has been learnt from. What it returns is logged under `train/`."""

    def while_waiting(self) -> None:
        """Is called before each rollout, and all through any wait for it."""

    # In the evaluator.

    def wrap_scoring(self, envs: Any) -> Any:
        """Returns a `Wrapper` around the environments that give scores."""
        return envs

    def requirements(self) -> list[Any]:
        """The `Goal`s that a model must meet, whatever its reward."""
        return []

    def after_evaluation(self, episodes: list[Any]) -> dict[str, float] | None:
        """Is called with a snapshot's greedy episodes. What it returns is logged."""

    def summary(self, env_id: str, episodes: list[Any]) -> dict[str, Any]:
        """What `hogwild eval` adds to its result."""
        return {}

    # In any process.

    def wrap_copy(self, env: Any) -> Any:
        """Returns a wrapper around one copy of the environment, inside any that the user named."""
        return env

    def before_opening_envs(self) -> None: ...

    def after_closing_envs(self) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors, which are saved with the run and copied to its other processes."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    # Before a run starts. These are only called for the extensions under extensions/.

    needs_real_envs = False
    """Whether workers must step the user's own environment, and not a faster implementation of it."""
    summed: tuple[str, ...] = ()
    """The `extras` of a step whose total over an episode is to be watched for outliers."""
    replayed: dict[str, int] = {}  # noqa: RUF012
    """The `extras` that a replay buffer must keep, each with its width."""

    def bind(self, request: Any, source: Any) -> None:
        """Finds any code that its settings name."""

    def plan(self, planning: Any) -> None:
        """Checks the task, and chooses settings that the user has not given."""

    def prepare(self, plan: Any) -> None:
        """Sees the finished `Plan`, and may change the state that the run starts from."""


def built_in_extensions(config: Config) -> list[Extension]:
    """Those that these settings ask for. One is on if a setting of its own has changed, or if its `is_on` says so."""
    found = []
    for module in extension_modules():
        settings = config.section(module)
        if settings.is_on() if hasattr(settings, "is_on") else settings != module.Settings():
            code = importlib.import_module(f"{module.__name__}.extension").__name__
            found += [kind(settings) for kind in Extension.__subclasses__() if kind.__module__ == code]
            found[-1].config = config
    return found
