"""Reads a setting's value as people type it, guided by the setting's type."""

import re
import types
import typing
from decimal import Decimal
from typing import Any

import yaml

from hogwild.config.renamed import RENAMED
from hogwild.config.schema import FIELDS
from hogwild.config.yaml_text import BOOLEANS, NULLS, parse_yaml, read_scalar
from hogwild.errors import UsageError

GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[,.' \xa0\u202f])\d{3}(?P<more>(?P=mark)\d{3})*(?P<tail>\.\d+)?")
# A small m could as well be minutes or thousandths, so only a count may use it.
MULTIPLES = dict.fromkeys("kK", 1000) | {"M": 1_000_000}


def split_values(text: str) -> list[str]:
    """Split at commas outside brackets and quotes, so that [64,64],[128] is two values."""
    values = [""]
    depth = 0
    quote = ""
    for character in text:
        if quote or (character in "'\"" and (depth or values[-1][-1:] in ("", "="))):
            quote = "" if character == quote else quote or character
        else:
            depth += (character in "[{(") - (character in ")]}")
        if character == "," and depth <= 0 and not quote:
            values.append("")
        else:
            values[-1] += character
    return values


def split_sweep(text: str) -> list[str]:
    """The values that --multirun tries. Nobody lists 000 as a value, so 1,000,000 is one number."""
    values: list[str] = []
    for piece in split_values(text):
        if values and re.fullmatch(r"0\d\d", piece) and GROUPED.fullmatch(f"{values[-1]},{piece}"):
            values[-1] += f",{piece}"
        else:
            values.append(piece)
    return values


def _number(name: str, text: str, whole: bool) -> Any:
    digits = text
    factor = 1
    if multiple := (MULTIPLES | {"m": 10**6} if whole else MULTIPLES).get(text[-1:]):
        digits = text[:-1].strip()
        factor = multiple
    if grouped := GROUPED.fullmatch(digits):
        mark = grouped["mark"]
        bare = digits.replace(grouped["mark"], "")
        doubtful = mark in ",." and not (grouped["more"] or grouped["tail"])
        # A count has no decimal comma, and a fraction's point is a point. The other two cases are open.
        if doubtful and (mark == ".") == (whole and factor == 1):
            as_decimal = f"{float(digits.replace(',', '.')):g}"
            raise UsageError(f"{name}={text} is ambiguous: write {bare} or {as_decimal}{text[len(digits) :]}.")
        digits = digits if doubtful and mark == "." else bare
    elif re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", digits) and not (whole and factor == 1):
        digits = digits.replace(",", ".")
    if type(value := read_scalar(digits)) not in (int, float) or not abs(value) <= 1e30:
        return read_scalar(text)
    value = Decimal(str(value)) * factor
    return int(value) if whole and value == int(value) else float(value)


def read_typed(name: str, text: str, declared: Any) -> Any:
    """Text that is no value of the declared type is returned as it is, for the schema to refuse."""
    kinds = typing.get_args(declared) if typing.get_origin(declared) in (typing.Union, types.UnionType) else (declared,)
    kind = kinds[0]
    bare = text.strip()
    if kind is str:
        return None if len(kinds) > 1 and text in ("null", "Null", "NULL", "None") else text
    if len(kinds) > 1 and bare and bare.lower() in NULLS:
        return None
    if kind is bool:
        return BOOLEANS.get(bare.lower(), text)
    if kind in (int, float):
        return _number(name, bare, kind is int) if bare else text
    if kind == list[str] and not bare.startswith("["):
        return [text]
    if typing.get_origin(kind) is list and typing.get_args(kind)[0] in (int, float):
        inner = bare[1:-1] if bare[:1] + bare[-1:] in ("[]", "()") else bare
        return [read_typed(name, item, typing.get_args(kind)[0]) for item in re.split(r"[,;\s]+", inner) if item]
    return _untyped(text)


def _untyped(text: str) -> Any:
    try:
        value = parse_yaml(text) if text.startswith(("'", '"', "{", "[")) else read_scalar(text)
    except (yaml.YAMLError, ValueError):
        return text
    return text if text in ("", "~") else value


def parse_value(key: str, text: str) -> Any:
    """Read the value in `key=value`. The value of a text setting is never reinterpreted."""
    key, text = RENAMED.get(key, key), re.sub(r"(?i)\s*(i?b|bytes)\s*$", "", text) if key.endswith("_bytes") else text
    return read_typed(key, text, FIELDS[key].type) if key in FIELDS else _untyped(text)


def _items(word: str) -> list[str]:
    """Cut a=1,b=2 in two, but not a list, quoted text, or text that merely has a comma."""
    for gap in re.finditer(r"([,;]\s*|\s+)(?=[A-Za-z_]\w*=)", word):
        first = word[: gap.start()]
        outside_brackets = split_values(first + ",")[-1] == ""
        # Text may well hold " x=", so a space alone cuts only after a number or the like.
        if outside_brackets and (gap[0].strip() or not isinstance(_untyped(first.partition("=")[2]), str)):
            return [first, *_items(word[gap.end() :])]
    return [word]


def parse_env_kwargs(words: list[str] | None) -> dict[str, Any]:
    """name=value items: one to a word, or several with commas or semicolons between them."""
    kwargs = {}
    words = words or []
    for number, word in enumerate(words, 1):
        for item in _items(word.rstrip(",;") if number < len(words) else word):
            name, equals, text = item.partition("=")
            if not (name and equals):
                raise UsageError(f"--env-kwargs takes name=value items, not {word!r}.")
            kwargs[name] = _untyped(text)
    return kwargs
