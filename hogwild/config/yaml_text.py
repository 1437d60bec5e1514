"""YAML in and out, with limits on size, and without YAML 1.1's octal numbers, clock times and dates."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from hogwild.config.declaring import MAX_DEPTH
from hogwild.errors import UsageError, refusing
from hogwild.utils import MIB

MAX_FILE_BYTES = MIB // 4
MAX_YAML_NODES = 10_000
NULLS = ("", "~", "null", "none")
BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
UNQUOTED = "!unquoted"

Scalars = Callable[[str, str], Any]
"""Reads an unquoted value, given its dotted key."""


def read_scalar(text: str) -> Any:
    """An unquoted value whose type nothing declares."""
    if text in ("", "~", "null", "Null", "NULL", "None"):
        return None
    if re.search(r"(?i)[0-9]|\.inf|\.nan", text):
        for convert in (int, functools.partial(int, base=0), float):
            with contextlib.suppress(ValueError):
                return convert(re.sub(r"(?i)\.(?=inf|nan)", "", text))
    return BOOLEANS.get(text.lower(), text)


class _Unquoted(str):
    pass


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        unquoted = kind is yaml.ScalarNode and implicit[0] and value != "<<"
        return UNQUOTED if unquoted else super().resolve(kind, value, implicit)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"found duplicate key {key.value}", problem_mark=key.start_mark)
            seen.add(str(key.value))
        self.flatten_mapping(node)  # now, so that merges of merges cannot grow past the limit
        if len(node.value) > MAX_YAML_NODES:
            raise RecursionError
        return node


_Loader.add_constructor(UNQUOTED, lambda _, node: _Unquoted(node.value))


def parse_yaml(text: str, scalars: Scalars = lambda key, text: read_scalar(text)) -> Any:
    """Raises yaml.YAMLError or ValueError."""
    visits = itertools.count()

    def read(item: Any, route: tuple[str, ...]) -> Any:
        if next(visits) > MAX_YAML_NODES or len(route) > MAX_DEPTH:
            raise RecursionError
        if isinstance(item, dict):
            return {_key(name): read(value, (*route, str(name))) for name, value in item.items()}
        if isinstance(item, list):
            return [read(value, (*route, "[]")) for value in item]
        if "\ufffd" in str(item):
            raise ValueError("this is not UTF-8 or UTF-16 text; save the file as UTF-8")
        return scalars(".".join(route), str(item)) if isinstance(item, _Unquoted) else item

    try:
        return read(yaml.load(text, _Loader), ())
    except RecursionError:
        raise ValueError(f"it is recursive, or has over {MAX_DEPTH} levels or {MAX_YAML_NODES} values") from None


def _key(name: Any) -> Any:
    return int(name) if isinstance(name, _Unquoted) and re.fullmatch(r"[-+]?\d+", name) else str(name)


def _as_typed(text: str) -> str:
    """Undoes what editors and web pages do to YAML: a code fence, no-break spaces, and tabs that indent."""
    text = re.sub(r"(?m)^```\w*\s*?$", "", text.rstrip("\x1a"))
    text = re.sub(r"(?m)^[ \xa0]*(- ?|[\w.-]+:)?\xa0*", lambda start: start[0].replace("\xa0", " "), text)
    if re.search(r"(?m)^\t* +[^\s#]", text):  # beside spaces, the width of a tab is unknown
        return text
    return re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)


def read_mapping(path: Path, kind: str, *scalars: Scalars) -> dict[Any, Any]:
    """The one reader of users' YAML files. `kind` names the file in messages."""
    with refusing(f"Cannot read the {kind} {path}"), path.open("rb") as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
        try:
            tree = parse_yaml(_as_typed(content.decode(json.detect_encoding(content), "replace")), *scalars)
        except UsageError as error:
            raise ValueError(error) from None
        except yaml.MarkedYAMLError as error:
            hint = ". Indent with spaces or with tabs, but not with both" * ("'\\t'" in str(error.problem))
            raise ValueError(
                f"line {error.problem_mark and error.problem_mark.line + 1}: {error.problem}{hint}"
            ) from None
        if not isinstance(tree, dict | None):
            raise ValueError("it must hold `key: value` settings")
    return tree or {}


def lower_keys(tree: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in tree.items()}


def is_yaml_name(name: str) -> bool:
    return name.lower().endswith((".yaml", ".yml"))


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        # Quoting keeps text such as "1e3" from coming back as a number.
        safe = text[:1].isalpha() and text.lower() not in (*NULLS, *BOOLEANS)
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if safe else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(tree: Any) -> str:
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
