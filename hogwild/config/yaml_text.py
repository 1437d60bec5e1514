"""YAML in and out, with limits on size, and without YAML 1.1's octal numbers, clock times and dates."""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from hogwild.config.declaring import MAX_DEPTH
from hogwild.errors import UsageError, one_line
from hogwild.utils import MIB

MAX_FILE_BYTES = MIB // 4
MAX_YAML_NODES = 10_000
NULLS = ("", "~", "null", "none")
BOOLEANS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
INTEGER = re.compile(r"[-+]?\d+(_\d+)*", re.ASCII)
DECIMAL = re.compile(r"[-+]?(\d+(_\d+)*(\.(\d+(_\d+)*)?)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
UNQUOTED = "!unquoted"

Route = tuple[Any, ...]
Scalars = Callable[[Route, str], Any]
"""Reads an unquoted value, given the keys that lead to it."""


def read_scalar(text: str) -> Any:
    """An unquoted value whose type nothing declares."""
    if text in ("", "~", "null", "Null", "NULL", "None"):
        return None
    if INTEGER.fullmatch(text):
        return int(text)
    if re.fullmatch(r"[-+]?0(x[0-9a-fA-F]+|b[01]+)", text):
        return int(text, 0)
    if DECIMAL.fullmatch(text):
        return float(text)
    if re.fullmatch(r"[-+]?\.inf|\.nan", text.lower()):
        return float(text.replace(".", ""))
    return BOOLEANS.get(text.lower(), text)


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        unquoted = kind is yaml.ScalarNode and implicit[0] and value != "<<"
        return UNQUOTED if unquoted else super().resolve(kind, value, implicit)


def _complaint(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _refuse_decimal_commas(text: str, node: yaml.Node) -> None:
    """Between brackets a comma separates, so [0,001, 0,01] would read as four numbers."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [item for pair in node.value for item in pair]
    bare = [item for item in items if item.tag == UNQUOTED and item.value]
    gaps = [(text[a.end_mark.index : b.start_mark.index], a, b) for a, b in itertools.pairwise(bare)]
    spaced = any(gap.strip() == "," != gap for gap, _, _ in gaps)
    for gap, first, second in gaps:
        digits = gap == "," and INTEGER.fullmatch(first.value) and re.match(r"\d", second.value)
        if digits and (spaced or re.match(r"0\d", second.value)):
            both = f"{first.value},{second.value}"
            raise _complaint(
                first, f"{both} may be one number or two; write a decimal point, or a space after the comma"
            )


def parse_yaml(text: str, scalars: Scalars | None = None, strict_commas: bool = False) -> Any:
    """Raises yaml.YAMLError or ValueError."""
    too_large, depth = f"it has over {MAX_DEPTH} levels or {MAX_YAML_NODES} values", 0
    # The event stream needs no recursion, so absurd nesting is caught before anything is built.
    for count, event in enumerate(yaml.parse(text, Loader=yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH or count > 2 * MAX_YAML_NODES:
            raise ValueError(too_large)
    loader, visits = _Loader(text), itertools.count()

    def build(node: yaml.Node, route: Route, parents: tuple[yaml.Node, ...]) -> Any:
        if node in parents:
            raise _complaint(node, "an alias is recursive")
        if next(visits) > MAX_YAML_NODES or len(parents) > MAX_DEPTH:
            raise ValueError(too_large)
        if isinstance(node, yaml.ScalarNode):
            return scalar(node, route)
        if node.tag not in (loader.DEFAULT_SEQUENCE_TAG, loader.DEFAULT_MAPPING_TAG):
            raise _complaint(node, f"there is no constructor for the tag {node.tag}")
        parents = (*parents, node)
        if strict_commas:
            _refuse_decimal_commas(text, node)
        if isinstance(node, yaml.SequenceNode):
            return [build(item, (*route, index), parents) for index, item in enumerate(node.value)]
        merged: dict[Any, Any] = {}
        own: dict[Any, Any] = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise _complaint(name, "a key must be one word or number")
            if name.value == "<<":
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(part, yaml.MappingNode):
                        raise _complaint(part, "<< merges only mappings")
                    merged = build(part, route, parents) | merged
                continue
            key = int(name.value) if name.tag == UNQUOTED and INTEGER.fullmatch(name.value) else name.value
            if key in own:
                raise _complaint(name, f"found duplicate key {key}")
            own[key] = build(value, (*route, key), parents)
        return merged | own

    def scalar(node: yaml.ScalarNode, route: Route) -> Any:
        if "\ufffd" in node.value:
            raise _complaint(node, "this is not UTF-8 or UTF-16 text; save the file as UTF-8")
        if node.tag == UNQUOTED:
            try:
                return scalars(route, node.value) if scalars else read_scalar(node.value)
            except ValueError as error:
                raise _complaint(node, str(error).rstrip(".")) from None
        try:
            return loader.construct_object(node)
        except (LookupError, ValueError, AttributeError):
            raise _complaint(node, f"{node.value!r:.50} is not a valid {node.tag.rpartition(':')[2]}") from None

    root = loader.get_single_node()
    return root and build(root, (), ())


def _as_typed(text: str) -> str:
    """Undoes what editors and web pages do to YAML: a code fence, no-break spaces, and tabs that indent."""
    text = re.sub(r"(?m)^```\w*\s*?$", "", text.rstrip("\x1a"))
    text = re.sub(r"(?m)^[ \xa0]*(- ?|[\w.-]+:)?\xa0*", lambda start: start[0].replace("\xa0", " "), text)
    if re.search(r"(?m)^\t* +[^\s#]", text):  # beside spaces, the width of a tab is unknown
        return text
    return re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)


def read_mapping(path: Path, kind: str, scalars: Scalars | None = None, strict_commas: bool = False) -> dict[Any, Any]:
    """The one reader of users' YAML files. `kind` names the file in messages."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
        tree = parse_yaml(_as_typed(content.decode(json.detect_encoding(content), "replace")), scalars, strict_commas)
        if not isinstance(tree, dict | None):
            raise ValueError("it must hold `key: value` settings")
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces or with tabs, but not with both." if "'\\t'" in str(error.problem) else ""
        raise UsageError(f"Cannot read the {kind} {path}{place}: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UsageError(f"Cannot read the {kind} {path}: {one_line(error)}.") from None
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
