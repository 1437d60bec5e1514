"""One running copy of an FMU. FMPy loads it, and each step then calls its functions with buffers that are made once."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from hogwild.envs.fmu.archive import Archive, is_real
from hogwild.errors import UsageError

WARNING, FATAL = 1, 4  # FMI's statuses. Those between them fail a step.
ONCE = "allows only one copy in a process (canBeInstantiatedOnlyOncePerProcess)"
_loaded: defaultdict[Archive, list["Instance"]] = defaultdict(list)
"""They are used again, since loading takes longer than a short episode, and `--vary` opens one for each."""


class Port:
    """Sets or gets some variables, with one call for each type."""

    def __init__(self, instance: "Instance", verb: str, variables: Sequence[Any]) -> None:
        self.calls = []
        for kind in dict.fromkeys(map(instance.type_of, variables)):
            own = [item for item in variables if instance.type_of(item) == kind]
            function = instance.function(verb + kind)
            references = (ctypes.c_uint * len(own))(*(item.valueReference for item in own))
            values = (function.argtypes[3]._type_ * len(own))()
            arguments = references, len(own), values, *[len(own)] * (instance.version == 3)
            self.calls.append((function, arguments, values, [item.name for item in own]))

    def set(self, component: Any, values: dict[str, Any]) -> int:
        status = 0
        for function, arguments, buffer, names in self.calls:
            buffer[:] = [values[name] for name in names]
            status = max(status, function(component, *arguments))
        return status

    def get(self, component: Any, into: dict[str, Any]) -> int:
        for function, arguments, buffer, names in self.calls:
            if (status := function(component, *arguments)) > WARNING:
                return status
            into.update(zip(names, buffer[:]))  # noqa: B905
        return 0


def typed(variable: Any, value: Any) -> Any:
    if variable.type == "String":
        return str(value).encode()
    if not isinstance(value, int | float) or not (is_real(variable) or float(value).is_integer()):
        raise UsageError(f"{variable.name} is of the type {variable.type}, and cannot be {value!r}.")
    return value if is_real(variable) else int(value)


class Instance:
    def __init__(self, archive: Archive) -> None:
        from fmpy.simulation import instantiate_fmu

        self.archive, self.version = archive, int(archive.description.fmiVersion[0])
        self.fmu = instantiate_fmu(str(archive.folder), archive.description, "CoSimulation")
        self.used = self.open = False
        self.do_step, self.ends = self.function("DoStep"), ctypes.c_bool()
        outputs: tuple[Any, ...] = ctypes.c_bool(), self.ends, ctypes.c_bool(), ctypes.c_double()
        self.step_arguments = True, *map(ctypes.pointer, outputs if self.version == 3 else ())

    @classmethod
    def of(cls, archive: Archive) -> "Instance":
        if not (instance := next((item for item in _loaded[archive] if not item.open), None)):
            if archive.once_per_process and _loaded[archive]:
                raise UsageError(f"{archive.name} {ONCE}. Use --num-envs 1, and raise --workers for speed.")
            _loaded[archive].append(instance := cls(archive))
        instance.open = True
        return instance

    def function(self, name: str) -> Any:
        return getattr(self.fmu.dll, f"fmi{self.version}{name}")

    def type_of(self, variable: Any) -> str:
        return {2: "Integer", 3: "Int64"}[self.version] if variable.type == "Enumeration" else variable.type

    def begin(self, start: float, values: dict[str, Any]) -> None:
        """A new instance, where one is allowed, since many an FMU's reset forgets part of its state."""
        if self.used and self.archive.once_per_process:
            self.fmu.reset()
        elif self.used or not self.fmu.component:
            self._free()
            self.fmu.instantiate()
        self.used = True
        if (
            Port(self, "Set", [self.archive.settable[name] for name in values]).set(self.fmu.component, values)
            > WARNING
        ):
            raise UsageError(f"{self.archive.name} refuses the values {values}.")
        if self.version == 2:
            self.fmu.setupExperiment(startTime=start)
        self.fmu.enterInitializationMode(**{"startTime": start} if self.version == 3 else {})
        self.fmu.exitInitializationMode()

    def _free(self) -> None:
        if self.fmu.component:
            self.function("FreeInstance")(self.fmu.component)
        self.fmu.component = None

    def close(self) -> None:
        if not self.archive.once_per_process:
            self._free()
        self.open = False
