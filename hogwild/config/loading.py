"""Reads settings from presets, files and the command line, and layers them into a Config."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hogwild.config.declaring import MAX_DEPTH, extension_modules
from hogwild.config.migrations import VERSION, check_version, migrate_settings
from hogwild.config.renamed import RENAMED, RETIRED
from hogwild.config.schema import FIELDS, KEYS, Config, Layer
from hogwild.config.values import parse_value
from hogwild.config.yaml_text import dump_yaml, is_yaml_name, read_mapping, read_scalar
from hogwild.errors import UsageError, suggestion, within
from hogwild.paths import user_path

PRESETS = Path(__file__).parent / "presets"
CODE_KEYS = {
    "env.id",
    "env.wrappers",
    "env.opponent",
    "network.encoder",
    "eval.env",
    "eval.baseline",
    "imitation.teacher",
    "learner",
    "extensions",
    "network.cell",
}
SECTIONS = {key.partition(".")[0] for key in FIELDS if "." in key}

SAVED_SECTIONS = ("env", "collector", "agent", "optimizer", "training", "eval", "multi_agent", "output")
MAIN_KEYS = {"env": "env.id", "demos": "demos.path", "limits": "limits.rules"}  # what a group's name alone sets
MAPPINGS = [key for key, item in FIELDS.items() if isinstance(item.default, dict)]
MAPPINGS += [old for old, new in RENAMED.items() if new in MAPPINGS]


def spelling(key: str) -> str:
    """A key in any letter case, or with dashes. The names inside a mapping are the user's own, and stay."""
    usual = key.lower().replace("-", "_")
    mapping = next((known for known in MAPPINGS if usual.startswith(known + ".")), None)
    return mapping + key[len(mapping) :] if mapping else RENAMED.get(usual, usual)


def flatten(tree: Mapping[Any, Any], prefix: str = "", strict: bool = True) -> Layer:
    """Turn nested or dotted settings into a layer.

    Unknown keys are refused if `strict`. In a preset or a model, they are those of an extension that is not installed.
    """
    layer: Layer = {}
    for name, value in tree.items():
        key = spelling(f"{prefix}{name}")
        mapping = next((known for known in MAPPINGS if key.startswith(known + ".")), None)
        found: Layer = {}
        if key == "version":
            check_version(value, "this config")
        elif mapping:
            found = {RENAMED.get(mapping, mapping): {key.removeprefix(mapping + "."): value}}
        elif key in FIELDS or key in RETIRED:
            found = {key: value}
        elif key in SECTIONS and isinstance(value, Mapping | None):
            found = flatten(value or {}, key + ".", strict)
        elif MAIN_KEYS.get(key) in FIELDS and isinstance(value, str | list):
            found = {MAIN_KEYS[key]: value}
        elif key in SECTIONS:
            raise UsageError(f"{key} is a group of settings, and cannot be set to {value!r}.")
        elif strict:
            elsewhere = [known for known in KEYS if known.endswith(f".{name}")]
            raise UsageError(f"Unknown setting {key!r}.{suggestion(elsewhere[0] if elsewhere else key, KEYS)}")
        layer = combine(layer, found)
    return layer


def combine(*layers: Layer) -> Layer:
    """Later layers win. Environment arguments and policy mappings are combined entry by entry."""
    combined: Layer = {}
    for layer in layers:
        for given, value in layer.items():
            key = RENAMED.get(given, given)
            mergeable = isinstance(value, dict) and isinstance(combined.get(key), dict)
            combined[key] = combined[key] | value if mergeable else value
    return combined


def override(*layers: Layer) -> Layer:
    """As `combine`, for the user's own layers. A key that is laid over a saved config counts as given."""
    combined: Layer = {}
    for layer in layers:
        if "facts.given" in combined:
            combined["facts.given"] = sorted({*combined["facts.given"], *combine(layer)})
        combined = combine(combined, layer)
    return combined


def read_tree(tree: Mapping[Any, Any], strict: bool = True) -> Layer:
    """`flatten` for settings that may have been saved by another release."""
    # Version 1 wrote no number, but it wrote all of these groups, as nobody does by hand.
    complete = all(isinstance(tree.get(section), Mapping) for section in SAVED_SECTIONS)
    check_version(version := tree.get("version", 1), "this config")
    layer = flatten(tree, strict=strict)
    return migrate_settings(layer, version) if complete else layer


def _scalar(key: str, text: str) -> Any:
    return parse_value(key, text) if (key := spelling(key)) in FIELDS and text not in ("", "~") else read_scalar(text)


def _beside(folder: Path, name: Any) -> Any:
    """A Python file that a config names is also looked for beside the config."""
    if isinstance(name, list):
        return [_beside(folder, item) for item in name]
    stem, found, _ = str(name).partition(".py:")
    beside = found and not Path(f"{stem}.py").exists() and (folder / f"{stem}.py").exists()
    return str(folder / name) if beside else name


def read_file(path: Path, depth: int = 0) -> Layer:
    """Read a config file, on top of the preset or file that its `extends` key names."""
    tree = read_mapping(path, "config", _scalar)
    parent = next((tree.pop(name) for name in list(tree) if str(name).lower() == "extends"), None)
    tree.pop("match", None)  # which runs a packaged preset applies to by itself
    with within(path):
        layer = read_tree(tree, strict=path.parent != PRESETS)
    for key in layer.keys() & CODE_KEYS:
        layer[key] = _beside(path.parent, layer[key])
    if parent is None:
        return layer
    if depth >= MAX_DEPTH:
        raise UsageError(f"{path} extends itself, or a chain of more than {MAX_DEPTH} files.")
    is_file = is_yaml_name(str(parent))
    return override(read_file(path.parent / parent if is_file else preset_path(str(parent)), depth + 1), layer)


def named_layers(preset: str | None, config: Any) -> list[Layer]:
    """A packaged preset, and over it a config, which is a file's name or a mapping."""
    layers = [read_file(preset_path(preset))] if preset else []
    if config is not None:
        layers.append(read_tree(config) if isinstance(config, Mapping) else read_file(user_path(config)))
    return layers


def preset_path(name: str) -> Path:
    known = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    stem = name.lower().removesuffix(".yaml").replace("-", "_")
    if stem not in known:
        raise UsageError(f"Unknown preset {name!r}.{suggestion(name, known)} The presets are: {', '.join(known)}.")
    return known[stem]


def _plain(value: Any, depth: int = 0) -> Any:
    """The value as data that both YAML and a model file can hold."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it has over {MAX_DEPTH} levels")
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if value is not None and type(value) not in (bool, int, float, str, bytes):
        raise ValueError(f"a {type(value).__name__} cannot be saved with the run; pass it through a factory")
    return value


def _convert(key: str, given: Any) -> Any:
    declared = FIELDS[key]
    try:
        value = _plain(given)
        if value is False and "off" in declared.choices:  # as other YAML readers give it
            return "off"
        if isinstance(value, str) and declared.type in (str, str | None):
            typed = spelling(unicodedata.normalize("NFKC", value).strip(" ."))
            value = next((choice for choice in declared.choices if spelling(choice) == typed), value)
        elif isinstance(value, str):
            value = parse_value(key, value)
        if isinstance(value, bool) and declared.type is not bool:
            raise ValueError("it is not a switch")
        if isinstance(declared.default, list) and not isinstance(value, list):
            value = [value]
        return declared.adapter.validate_python(value)
    except UsageError:
        raise
    except ValueError as error:
        reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        reason = re.sub(r"^\w+ should", "it must", reason).replace(" after validation", "")
        raise UsageError(f"{key} cannot be {given!r:.100}: {reason}.") from None


def build(*layers: Layer) -> Config:
    """Apply layers over the defaults, lowest precedence first, and check the result."""
    config = Config()
    for key, value in combine(*layers).items():
        if key in FIELDS:
            config.set(key, _convert(key, value))
    return config


def to_yaml(config: Config | Layer) -> str:
    return dump_yaml({"version": VERSION} | config.as_tree() if isinstance(config, Config) else _plain(config))


def expanded(layer: Layer) -> Layer:
    """An extension may fill in settings from a name, as a scenario does."""
    for module in extension_modules():
        layer = getattr(module, "expand", dict)(layer)
    return layer
