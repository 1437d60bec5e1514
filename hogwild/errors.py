"""The errors that callers are meant to catch, and help with wording them."""

import contextlib
import difflib
import importlib.util
from collections.abc import Iterable, Iterator
from typing import Any


class UsageError(ValueError):
    """Bad usage, settings or file. The message names the cause; the command line exits with 2."""


class UnusableEnvironment(UsageError):
    """Found in a child process. A replacement would meet it too, so the run fails at once."""


class RunFailed(RuntimeError):
    """Training started and could not go on. `result`, a Result, says how far it got."""

    def __init__(self, result: Any) -> None:
        super().__init__(result.error)
        self.result = result


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def require(module: str, extra: str, purpose: str) -> None:
    """Refuse to go on without an optional dependency. The module is found, not imported."""
    if importlib.util.find_spec(module) is None:
        raise UsageError(f"{purpose} needs {module}. In hogwild's source folder, run: pip install '.[{extra}]'")


@contextlib.contextmanager
def refusing(words: str, kinds: Any = Exception, refusal: type[UsageError] = UsageError) -> Iterator[None]:
    """For the user's own files and code, where an error of these kinds is bad input. `words` go before its cause."""
    try:
        yield
    except UsageError:
        raise
    except kinds as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {one_line(error).rstrip('.')}"
        raise refusal(f"{words}: {cause.removeprefix('ValueError: ')}.") from None


@contextlib.contextmanager
def within(path: object) -> Iterator[None]:
    """Says which file a refusal is about."""
    try:
        yield
    except UsageError as error:
        raise type(error)(f"In {path}: {error}") from None
