"""Notices that the code behind a score has changed, so that the score no longer holds."""

from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.checks.code_contents import contents
from hogwild.envs.fmu.archive import open_archive
from hogwild.envs.sources import EnvSource, formula_code
from hogwild.envs.task_id import digest
from hogwild.paths import is_fmu


def _digest(named: list[tuple[str, Any]]) -> str:
    """One of live objects is marked, and so is longer, since earlier formats described those in another way."""
    reached = [found for name, target in named if (found := contents(name, target))]
    return digest(reached) + "*" * any(target for _, target in named) if reached else ""


def run_fingerprint(source: EnvSource, config: Config) -> str | None:
    """Up to three digests joined by +: of an FMU, of all that the task's code reaches, and of the encoder."""
    own = *source.wrappers, source.opponent, *formula_code(source.id, source.kwargs).values()
    named = [(source.id, source.factory), *((code.id, code.target) for code in own if code)]
    if source.validation:
        named.append((source.validation.id, source.validation.factory))
    if source.spec and source.is_users and not source.factory:
        entry = source.spec.entry_point
        named.append((entry, None) if isinstance(entry, str) else ("", entry))
    network = [(getattr(code, "id", ""), getattr(code, "target", code)) for code in config.network.code.values()]
    fmu = open_archive(source.id).folder.name if is_fmu(source.id) else ""
    return "+".join([fmu, _digest(named), _digest(network) + "e" * bool(network)]).rstrip("+") or None


def same_code(first: str | None, second: str | None, encoder: bool = True) -> bool:
    """Of two fingerprints. Digests of unequal length were made in different ways, and are no evidence of a change."""
    pairs = zip(*((text or "").split("+")[: 2 + encoder] for text in (first, second)), strict=False)
    return all(ours == theirs for ours, theirs in pairs if len(ours) == len(theirs))
