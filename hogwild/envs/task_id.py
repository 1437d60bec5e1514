"""Which task a score belongs to: the environment, and every setting that changes what an episode is worth."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from hogwild.config.schema import Config
from hogwild.paths import env_file_name, safe_name

SCORING_KEYS = (
    *("collector.max_frames_per_traj", "eval.max_episode_frames", "multi_agent.copies", "env.opponent", "env.vary"),
    *("limits.rules", "limits.share", "limits.smooth", "network.max_bytes", "env.robust"),
)
DEFAULTS = Config()


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return sorted((str(key), repr(_canonical(item))) for key, item in value.items())
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def digest(*parts: Any) -> str:
    return hashlib.sha256(ascii(_canonical(list(parts))).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class TaskId:
    env_id: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    scenario: dict[str, Any] = field(default_factory=dict)
    """The settings of a scenario, if there is one."""
    limits: dict[str, Any] = field(default_factory=dict)
    """Those of SCORING_KEYS that are not at their defaults."""
    wrappers: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, config: Config) -> "TaskId":
        """The task that a run's scores belong to."""
        return cls.trained(config.for_scoring())

    @classmethod
    def trained(cls, config: Config) -> "TaskId":
        limits = {key: config.get(key) for key in SCORING_KEYS if config.get(key) != DEFAULTS.get(key)}
        names = ("name", "notify", "parameters", "options") if config.get("scenario.parameters") else ()
        scenario = {name: config.get(f"scenario.{name}") for name in names}
        return cls(config.env_id, config.env.kwargs, scenario, limits, config.env.wrappers)

    @property
    def variant(self) -> str:
        """Equal for two tasks that differ, if at all, only in their environment's id."""
        changes = [self.scenario[name] for name in ("parameters", "options", "notify")] if self.scenario else None
        return digest(self.kwargs, changes, self.limits, *self.wrappers)

    @property
    def file_stem(self) -> str:
        parts = [env_file_name(self.env_id)]
        settings = self.kwargs | self.limits
        if self.scenario:
            parts += [safe_name(self.scenario["name"] or "scenario")[:30], self.scenario["notify"]]
        if settings:
            words = "_".join(sorted(f"{key}-{_canonical(value)}" for key, value in settings.items()))
            parts.append(f"{safe_name(words).encode()[:40].decode(errors='ignore')}_{digest(settings)}")
        if self.wrappers:
            parts.append(f"wrapped_{digest(self.wrappers)}")
        return "__".join(parts)

    @property
    def title(self) -> str:
        """Without the folder that its code is in."""
        return str(self).replace(self.env_id, env_file_name(self.env_id))

    def __str__(self) -> str:
        def show(value: Any) -> str:
            return value if isinstance(value, str) and value.isidentifier() else json.dumps(value, default=repr)

        details = [f"{key}={show(value)}" for key, value in (self.kwargs | self.limits).items()]
        if self.scenario:
            details.append("scenario {name}, {notify}".format(**self.scenario))
        details += [f"wrapper {name}" for name in self.wrappers]
        return f"{self.env_id} ({', '.join(details)})" if details else self.env_id
