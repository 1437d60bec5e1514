"""Reads catalog.yaml, so that no code names an environment."""

from pathlib import Path

from hogwild.config.yaml_text import read_mapping

_CATALOG = read_mapping(Path(__file__).with_suffix(".yaml"), "catalog")
TRANSFERS_TO_GYMNASIUM: tuple[str, ...] = tuple(_CATALOG["envpool_transfers"])
GRID_WRAPPERS: dict[str, str] = _CATALOG["scenario_wrappers"]
