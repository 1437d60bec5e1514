"""Reads catalog.yaml, so that no code names an environment."""

import fnmatch
from pathlib import Path

from hogwild.config.yaml_text import read_mapping
from hogwild.errors import require

_CATALOG = read_mapping(Path(__file__).with_suffix(".yaml"), "catalog")
TRANSFERS_TO_GYMNASIUM: tuple[str, ...] = tuple(_CATALOG["envpool_transfers"])
GRID_WRAPPERS: dict[str, str] = _CATALOG["scenario_wrappers"]


def suite_of(env_id: str) -> dict[str, str]:
    """The id may begin with the suite's own package."""
    package, _, name = env_id.rpartition(":")
    fitting = (suite for suite in _CATALOG["suites"] for ids in suite["ids"] if fnmatch.fnmatchcase(name, ids))
    return next((suite for suite in fitting if package in ("", suite["package"])), {})


def full_id(env_id: str) -> str:
    """The id with the module that provides it, if it belongs to a standard suite."""
    if ":" in env_id or not (suite := suite_of(env_id)):
        return env_id
    require(suite["package"], suite["extra"], env_id)
    return suite.get("id", "{package}:{id}").format(package=suite["package"], id=env_id)
