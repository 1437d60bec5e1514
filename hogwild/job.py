"""What a child process is given, and what it reports back."""

from dataclasses import dataclass, field
from pathlib import Path

from hogwild.action_mix import Dimension
from hogwild.checkpoint import Evaluation
from hogwild.config import Config
from hogwild.env_source import EnvSource
from hogwild.spaces import PolicySpec
from hogwild.utils import Stream, derive_seed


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
    """How many processes held this post before, in this start of the run."""
    resumes: int = 0
    node: int = 0
    """On a cluster, a number that no other group of workers gets."""
    publish_path: Path | None = None

    @property
    def is_evaluator(self) -> bool:
        return self.index == self.config.ranks

    @property
    def title(self) -> str:
        return "Test Agent" if self.is_evaluator else f"Train Agent: {self.index}"

    @property
    def gpu_id(self) -> int:
        gpu_ids = self.config.training.gpu_ids
        return gpu_ids[-1 if self.is_evaluator else self.index % len(gpu_ids)]

    @property
    def device(self) -> str:
        # A child is shown only its own GPU.
        return "cpu" if self.gpu_id < 0 else "cuda:0"

    def seed(self, stream: Stream) -> int:
        """A seed that no other process, replacement or resumption of the run gets."""
        return derive_seed(self.config.seed, stream, self.index, self.life, self.resumes, self.node)


@dataclass
class Tally:
    """Sums and counts of metrics, so that means over any interval come out right."""

    sums: dict[str, tuple[float, int]] = field(default_factory=dict)

    def add(self, key: str, total: float, count: int = 1) -> None:
        if count:
            old_total, old_count = self.sums.get(key, (0.0, 0))
            self.sums[key] = (old_total + total, old_count + count)

    def means(self) -> dict[str, float]:
        return {key: total / count for key, (total, count) in self.sums.items()}


@dataclass
class Evaluated:
    """A snapshot was played."""

    steps: int
    evaluation: Evaluation
    metrics: dict[str, float]
    actions: list[Dimension]


@dataclass
class Notice:
    text: str
    warning: bool = False
    once: bool = False
    """A warning that a replacement would only repeat."""


def metric_key(section: str, policy: str, name: str, specs: dict[str, PolicySpec]) -> str:
    return f"{section}/{name}" if len(specs) == 1 else f"{section}/{policy}/{name}"
