"""What a child process is given."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from hogwild.config.schema import Config
from hogwild.envs.sources import EnvSource
from hogwild.envs.spaces import PolicySpec
from hogwild.envs.user_code import Code
from hogwild.seeds import Stream, derive_seed


@dataclass
class Job:
    config: Config
    source: EnvSource
    specs: dict[str, PolicySpec]
    best_path: Path
    log_path: Path
    memory: int
    """The descriptor of the shared memory."""
    index: int = 0
    """The worker's rank, or one past the last rank for the evaluator."""
    life: int = 0
    """How many processes filled this slot before, in this start of the run."""
    resumes: int = 0
    node: int = 0
    """On a cluster, a number that no other group of workers gets."""
    elastic: bool = False
    """Whether every CPU of a cluster is to be used, however many it comes to have."""
    old_calls: int = 0
    """The bytes of the callbacks' calls that were made before this start of the run."""
    own_extensions: list[Code] = field(default_factory=list)
    learner: Code | None = None
    """The user's own algorithm."""

    def for_scoring(self) -> "Job":
        """With the validation task, if there is one, as its environment."""
        return replace(self, config=self.config.for_scoring(), source=self.source.validation or self.source)

    @property
    def is_evaluator(self) -> bool:
        return self.index == self.config.ranks

    @property
    def replay_path(self) -> Path:
        return self.best_path.with_name("replay.bin")

    @property
    def title(self) -> str:
        if self.index < len(self.config.learner_gpus):
            return f"Learner: {self.index}"
        return "Test Agent" if self.is_evaluator else f"Train Agent: {self.index}"

    @property
    def gpu_id(self) -> int:
        return dict(enumerate(self.config.learner_gpus)).get(self.index, -1)

    @property
    def device(self) -> str:
        # A child is shown only its own GPU.
        return "cpu" if self.gpu_id < 0 else "cuda:0"

    def seed(self, stream: Stream) -> int:
        """A seed that no other process, replacement or resumption of the run gets."""
        return derive_seed(self.config.seed, stream, self.index, self.life, self.resumes, self.node)
