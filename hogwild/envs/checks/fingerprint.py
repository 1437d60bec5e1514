"""Notices that the code behind a score has changed, so that the score no longer holds."""

import ast
import contextlib
import functools
import importlib.util
import inspect
from collections.abc import Callable
from pathlib import Path
from types import CodeType
from typing import Any

from hogwild.config.schema import Config
from hogwild.envs.checks.code_contents import contents
from hogwild.envs.fmu.archive import open_archive
from hogwild.envs.sources import EnvSource, formula_code
from hogwild.envs.task_id import digest
from hogwild.paths import is_fmu

MAX_DEPTH = 6


def _without_comments(source: str | bytes) -> str:
    return ast.unparse(ast.parse(source))


def _describe(item: Any, home: str | None, depth: int = 0) -> Any:
    """A factory's code, and the plain values that it uses. Only functions and classes from `home` are followed."""
    if item is None or isinstance(item, bool | int | float | str):
        return item
    inner = functools.partial(_describe, home=home, depth=depth + 1)
    if depth > MAX_DEPTH:
        return None
    if isinstance(item, list | tuple):
        return [inner(part) for part in item]
    if isinstance(item, dict):
        return {key: inner(value) for key, value in item.items() if isinstance(key, str | int)}
    if isinstance(item, functools.partial):
        return inner([item.func, item.args, item.keywords])
    if isinstance(item, CodeType):
        return [item.co_code, item.co_names, inner(item.co_consts)]
    if inspect.isfunction(item) and item.__module__ == home:
        with contextlib.suppress(ValueError):  # a closure's variable may not be set yet
            used = inspect.getclosurevars(item)
            return inner([item.__code__, item.__defaults__, item.__kwdefaults__, used.nonlocals, used.globals])
    if inspect.isclass(item) and item.__module__ == home:
        with contextlib.suppress(OSError, TypeError, SyntaxError):
            return _without_comments(inspect.getsource(item))
    return getattr(item, "__qualname__", type(item).__qualname__)


def fingerprint(env_id: str, factory: Callable[..., Any] | None = None) -> str | None:
    """Of the factory, or of the file or module that the id names. None for a plain id, or code that cannot be read."""
    if factory:
        return digest(_describe(factory, getattr(getattr(factory, "func", factory), "__module__", None)))
    if is_fmu(env_id):
        return open_archive(env_id).folder.name[:8]
    source = env_id.rpartition(":")[0]
    with contextlib.suppress(OSError, ImportError, SyntaxError, ValueError, AttributeError, TypeError):
        if source and not source.endswith(".py"):
            spec = importlib.util.find_spec(source)
            source = (spec and spec.origin) or ""
        if source:
            return digest(_without_comments(Path(source).read_bytes()))
    return None


def task_fingerprint(source: EnvSource) -> str | None:
    """Also covers the wrappers and the opponent."""
    own = fingerprint(source.id, source.factory)
    named = *source.wrappers, source.opponent, *formula_code(source.id, source.kwargs).values()
    others = [fingerprint(code.id, code.target) for code in named if code]
    return digest(own, *others) if others else own


def run_fingerprint(source: EnvSource, config: Config) -> str | None:
    """Up to three digests joined by +: the task's own code, all that this reaches, and the encoder.

    Earlier formats stored only the first, which is why it stands alone.
    """
    named = [
        (source.id, source.factory),
        *((code.id, code.target) for code in (*source.wrappers, source.opponent) if code),
    ]
    if source.validation:
        named.append((source.validation.id, source.validation.factory))
    if source.spec and source.is_users and not source.factory:
        entry = source.spec.entry_point
        named.append((entry, None) if isinstance(entry, str) else ("", entry))
    reached = [found for name, target in named if (found := contents(name, target))]
    parts = [task_fingerprint(source) or "", digest(reached) if reached else ""]
    if own := config.network.code.values():
        parts.append(digest(*(contents(getattr(code, "id", ""), getattr(code, "target", code)) for code in own)))
    return "+".join(parts).rstrip("+") or None


def same_code(first: str | None, second: str | None, encoder: bool = True) -> bool:
    """Of two fingerprints. A digest that either of them lacks is no evidence of a change."""
    pairs = zip(*((text or "").split("+")[: 2 + encoder] for text in (first, second)), strict=False)
    return all(ours == theirs for ours, theirs in pairs if ours and theirs)
