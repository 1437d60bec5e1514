"""Notices that the code behind a score has changed, so that the score no longer holds."""

import ast
import contextlib
import importlib.util
from pathlib import Path

from hogwild.config.schema import Config
from hogwild.envs.checks.code_contents import contents
from hogwild.envs.fmu.archive import open_archive
from hogwild.envs.sources import EnvSource, formula_code
from hogwild.envs.task_id import digest
from hogwild.paths import is_fmu


def _own_file(name: str) -> str | None:
    """A digest of the file or module that `source:Name` names. None for a plain id, or code that cannot be read."""
    if is_fmu(name):
        return open_archive(name).folder.name[:8]
    source = name.rpartition(":")[0]
    with contextlib.suppress(OSError, ImportError, SyntaxError, ValueError, AttributeError, TypeError):
        if source and not source.endswith(".py"):
            spec = importlib.util.find_spec(source)
            source = (spec and spec.origin) or ""
        if source:
            return digest(ast.unparse(ast.parse(Path(source).read_bytes())))
    return None


def run_fingerprint(source: EnvSource, config: Config) -> str | None:
    """Up to three digests joined by +: the task's own files, all that its code reaches, and the encoder."""
    named = [
        (source.id, source.factory),
        *((code.id, code.target) for code in (*source.wrappers, source.opponent) if code),
    ]
    files = [_own_file(name) for name, _ in named]
    files += [_own_file(code.id) for code in formula_code(source.id, source.kwargs).values()]
    has_objects = any(target for _, target in named)
    first = None if has_objects else digest(*files) if len(files) > 1 else files[0]
    if source.validation:
        named.append((source.validation.id, source.validation.factory))
    if source.spec and source.is_users and not source.factory:
        entry = source.spec.entry_point
        named.append((entry, None) if isinstance(entry, str) else ("", entry))
    reached = [found for name, target in named if (found := contents(name, target))]
    parts = [first or "", digest(reached) if reached else ""]
    if own := config.network.code.values():
        parts.append(digest(*(contents(getattr(code, "id", ""), getattr(code, "target", code)) for code in own)))
    return "+".join(parts).rstrip("+") or None


def same_code(first: str | None, second: str | None, encoder: bool = True) -> bool:
    """Of two fingerprints. A digest that either of them lacks is no evidence of a change.

    Formats 1 and 2 described objects in another way, so their scores cannot be known to hold for one.
    """
    if first and "+" not in first and (second or "").startswith("+"):
        return False
    pairs = zip(*((text or "").split("+")[: 2 + encoder] for text in (first, second)), strict=False)
    return all(ours == theirs for ours, theirs in pairs if ours and theirs)
