"""Reads settings from presets, files and the command line, and layers them into a Config."""

import codecs
import dataclasses
import functools
import io
import os
import re
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hogwild.config import KEYS, Config, validate
from hogwild.errors import UsageError, one_line, suggestion

PRESETS = Path(__file__).parent / "presets"
MAX_FILE_BYTES = 256 * 1024
MAX_YAML_NODES = 10_000
MAX_YAML_DEPTH = 32
MAX_EXTENDS = 8
SECTIONS = {key.partition(".")[0] for key in KEYS if "." in key}

MAPPINGS = [key for key, item in KEYS.items() if typing.get_origin(item.type) is dict]

Layer = dict[str, Any]
"""Settings by dotted key, such as {"agent.lr": 0.001}."""


def _parse_yaml(text: str) -> Any:
    depth = 0
    # The event stream needs no recursion, so absurd nesting is caught before anything is built.
    for count, event in enumerate(yaml.parse(text, Loader=yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH or count > 2 * MAX_YAML_NODES:
            raise ValueError(f"it has over {MAX_YAML_DEPTH} levels or {MAX_YAML_NODES:,} values")
    # OmegaConf parses anything after "${", so the marker is hidden from it while the text is read.
    loaded = OmegaConf.load(io.StringIO(text.replace("${", "\ue000{")), max_yaml_expanded_nodes=MAX_YAML_NODES)
    return _map_text(OmegaConf.to_container(loaded), lambda value: value.replace("\ue000{", "${"))


def _map_text(value: Any, change: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_text(item, change) for item in value]
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if type(value).__module__ == "numpy":
        value = value.tolist()
    return change(value) if isinstance(value, str) else value


def parse_value(key: str, text: str) -> Any:
    """Read the value in `key=value`. The value of a text setting is never reinterpreted."""
    if key in KEYS and KEYS[key].type in (str, str | None):
        return None if text == "null" else text
    try:
        value = _parse_yaml(f"value: {text}")["value"]
    except (yaml.YAMLError, OmegaConfBaseException, ValueError):
        return text
    is_bare_text = isinstance(value, str | dict) and not text.startswith(("'", '"', "{"))
    return text if is_bare_text or (value is None and text != "null") else value


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Layer:
    """Turn nested or dotted settings into a layer, refusing unknown keys."""
    layer: Layer = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        mapping = next((known for known in MAPPINGS if key.startswith(known + ".")), None)
        found: Layer
        if mapping:
            found = {mapping: {key.removeprefix(mapping + "."): value}}
        elif key in KEYS:
            found = {key: value}
        elif key in SECTIONS and isinstance(value, Mapping | None):
            found = flatten(value or {}, key + ".")
        elif key == "env" and isinstance(value, str):
            found = {"env.id": value}
        elif key in SECTIONS:
            raise UsageError(f"{key} is a group of settings, and cannot be set to {value!r}.")
        else:
            elsewhere = [known for known in KEYS if known.endswith(f".{name}")]
            hint = f" Did you mean {elsewhere[0]}?" if elsewhere else suggestion(key, KEYS)
            raise UsageError(f"Unknown setting {key!r}.{hint}")
        layer = combine(layer, found)
    return layer


def combine(*layers: Layer) -> Layer:
    """Later layers win. Environment arguments and policy mappings are merged entry by entry."""
    combined: Layer = {}
    for layer in layers:
        for key, value in layer.items():
            mergeable = isinstance(value, dict) and isinstance(combined.get(key), dict)
            combined[key] = combined[key] | value if mergeable else value
    return combined


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return content.decode("utf-32")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    if b"\0" in content[:2]:
        return content.decode("utf-16-be" if content[0] == 0 else "utf-16-le")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        # Legacy code pages cannot be told apart, but a guess does no harm where only comments need one.
        text = re.sub(r"(?m)(^|\s)#.*$", "", content.decode("latin-1"))
        if text.isascii():
            return text
        line = content[: error.start].count(b"\n") + 1
        raise ValueError(f"line {line} is not UTF-8 or UTF-16 text; save the file as UTF-8") from None


def read_mapping(path: Path, kind: str) -> dict[Any, Any]:
    """The one reader of users' YAML files. `kind` names the file in messages."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
        tree = _parse_yaml(_decode(content).rstrip("\x1a"))
        if not isinstance(tree, dict):
            raise ValueError("it must hold `key: value` settings")
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror or 'it must hold settings'}.") from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"Cannot read the {kind} {path}{place}: {str(error.problem).split('. ')[0]}.") from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read the {kind} {path}: {one_line(error)}.") from None
    return tree


def read_file(path: Path, depth: int = 0) -> Layer:
    """Read a config file, on top of the preset or file that its `extends` key names."""
    tree = read_mapping(path, "config")
    parent = tree.pop("extends", None)
    try:
        layer = flatten(tree)
    except UsageError as error:
        raise UsageError(f"In {path}: {error}") from None
    source, _, name = str(layer.get("env.id")).rpartition(":")
    if source.endswith(".py") and not Path(source).exists() and (path.parent / source).exists():
        layer["env.id"] = f"{path.parent / source}:{name}"
    if parent is None:
        return layer
    if depth >= MAX_EXTENDS:
        raise UsageError(f"{path} extends itself, or a chain of more than {MAX_EXTENDS} files.")
    is_file = str(parent).endswith((".yaml", ".yml"))
    return combine(read_file(path.parent / parent if is_file else preset_path(str(parent)), depth + 1), layer)


def preset_path(name: str) -> Path:
    known = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    if name.removesuffix(".yaml") not in known:
        raise UsageError(f"Unknown preset {name!r}.{suggestion(name, known)} The presets are: {', '.join(known)}.")
    return known[name.removesuffix(".yaml")]


@functools.cache
def packaged(algo: str, env_id: str, pixels: bool, model: str | None = None) -> Layer:
    """The algorithm's presets: the general one, the one for images, and the one for this environment and encoder."""
    layers = [read_file(PRESETS / f"{algo}.yaml")]
    if pixels:
        layers.append(read_file(PRESETS / f"{algo}_pixels.yaml"))
    if env_id.startswith("mpe2."):
        layers.append(read_file(PRESETS / "mpe2.yaml"))
    specific = (path for path in sorted(PRESETS.glob(f"{algo}_*.yaml")) if f"id: {env_id}\n" in path.read_text())
    for path in specific:
        variant = path.with_stem(f"{path.stem}_{model}".lower())
        if (layer := read_file(variant if variant.exists() else path))["algo"] == algo:
            layers.append(layer)
    return combine(*layers)


def _prepare(key: str, value: Any) -> Any:
    declared = KEYS[key].type
    if declared in (list[int], list[float]) and not isinstance(value, list | tuple):
        value = [value]
    if declared in (int, int | None) and isinstance(value, float) and value.is_integer():
        value = int(value)
    # Users' text stays text: OmegaConf would otherwise expand ${...}.
    return _map_text(value, lambda text: re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def build(*layers: Layer) -> Config:
    """Apply layers over the defaults, lowest precedence first, and check the result."""
    merged = OmegaConf.structured(Config)
    for key, value in combine(*layers).items():
        try:
            OmegaConf.update(merged, key, _prepare(key, value), merge=False)
        except (OmegaConfBaseException, OverflowError) as error:
            raise UsageError(f"{key} cannot be {value!r:.100}: {str(error).splitlines()[0]:.200}") from None
    try:
        config = OmegaConf.to_object(merged)
    except OmegaConfBaseException as error:
        raise UsageError(f"Bad settings: {one_line(error)}") from None
    assert isinstance(config, Config)
    validate(config)
    return config


def as_layer(config: Config) -> Layer:
    return flatten(dataclasses.asdict(config))


def to_yaml(config: Config | Layer) -> str:
    class Dumper(yaml.SafeDumper):
        pass

    # Quoting keeps text such as "1e3" from coming back as a number.
    def represent(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if text[:1].isalpha() else '"')

    Dumper.add_representer(str, represent)
    tree = dataclasses.asdict(config) if isinstance(config, Config) else _map_text(config, str)
    return yaml.dump(tree, Dumper=Dumper, sort_keys=False, allow_unicode=True)
