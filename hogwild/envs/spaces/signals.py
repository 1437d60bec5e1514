"""A name for each single value of an observation or an action, for traces, reports and exports."""

from typing import Any

from hogwild.config.groups import TaskFacts
from hogwild.envs.spaces.parts import MASK, leaves, route_name, size_of
from hogwild.errors import UsageError

ROLES = ("observation", "action")


def declared_signals(env: Any) -> dict[str, Any]:
    """The facts that an environment gives in its `metadata`."""
    metadata = getattr(env, "metadata", None) or {}
    facts: dict[str, Any] = {f"{role}_names": list(map(str, metadata.get(f"{role}_names", ()))) for role in ROLES}
    if any(len(set(names)) < len(names) for names in facts.values()):
        raise UsageError("Two signals in the environment's metadata have one name. Give each its own.")
    facts["units"] = {str(name): str(unit) for name, unit in metadata.get("units", {}).items()}
    return facts | {"step_seconds": metadata.get("step_seconds") and float(metadata["step_seconds"])}


def signal_names(space: Any, role: str, facts: TaskFacts) -> list[str]:
    """In the space's own order, without a mask. A wrapper that changes the count voids the declared names."""
    found = [(route, size_of(leaf)) for route, leaf in leaves(space)]
    if facts.mask_source and any(route == (MASK,) for route, _ in found):
        found = [(route[1:], size) for route, size in found if route != (MASK,)]
    if len(names := getattr(facts, f"{role}_names")) == sum(size for _, size in found):
        return list(names)
    return [route_name(role, route) + f"[{index}]" * (size > 1) for route, size in found for index in range(size)]


def with_unit(name: str, facts: TaskFacts) -> str:
    return f"{name} ({unit})" if (unit := facts.units.get(name)) else name
