"""What a worker and the evaluator both have: their job, the shared state, and their extensions."""

from collections.abc import Callable
from typing import Any

from hogwild.envs.batch import BatchEnv
from hogwild.errors import UnusableEnvironment, refusing
from hogwild.extension import Extension
from hogwild.shared.job import Job
from hogwild.shared.state import Heartbeat, SharedState
from hogwild.storage.checkpoint import storable


class Process:
    role: str
    """"worker" or "evaluator"."""
    heartbeat: Heartbeat

    def __init__(self, job: Job, shared: SharedState, send: Callable[[object], None]) -> None:
        self.job = job
        self.config = job.config
        self.shared = shared
        self.send = send
        self.extensions: list[Extension] = [*job.source.extensions, *(code() for code in job.own_extensions)]
        for extension in self.extensions:
            if not isinstance(extension, Extension):
                raise UnusableEnvironment(
                    f"An extension must be a subclass of hogwild.Extension, and {extension} is not."
                )
            extension.config = self.config
            extension.process = self
        owns = self.role == "evaluator" or job.index == self.config.learners
        self.owned: dict[str, dict[str, Any]] = {
            self.role: {item.name: item for item in self.extensions if owns and item.state_owner == self.role}
        }
        """By board and name, what this process keeps the run's state for."""
        self.versions: list[int] = []
        self.pull_states()

    def before_opening_envs(self) -> None:
        for extension in self.extensions:
            extension.before_opening_envs()

    def while_waiting(self) -> None:
        for extension in self.extensions:
            extension.while_waiting()

    def close(self, envs: BatchEnv | None) -> None:
        if envs:
            envs.close()
        for extension in self.extensions:
            extension.after_closing_envs()

    def pull_states(self) -> None:
        """Gives each extension its state, if another process has posted a new one."""
        versions = [int(board.versions.max()) for board in self.shared.boards.values()]
        if versions != self.versions:
            states = self.shared.states()
            is_first = not self.versions
            for extension in self.extensions:
                if states.get(extension.name) and (is_first or extension.name not in self.owned[self.role]):
                    extension.load_state_dict(states[extension.name])
        self.versions = versions

    def post_states(self) -> None:
        for board, owners in self.owned.items():
            if states := {name: state for name, owner in owners.items() if (state := owner.state_dict())}:
                with refusing(f"The state_dict of {', '.join(states)} cannot be saved", refusal=UnusableEnvironment):
                    self.shared.post_states(board, storable(states))
