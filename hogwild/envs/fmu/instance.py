"""One running copy of an FMU. FMPy loads it, and each step then calls its functions with buffers that are made once."""

import ctypes
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from hogwild.envs.fmu.archive import Archive, is_real
from hogwild.errors import UsageError

WARNING, FATAL = 1, 4  # FMI's statuses. Those between them fail a step.
ONCE = "allows only one copy in a process (canBeInstantiatedOnlyOncePerProcess)"
_loaded: defaultdict[Archive, list["Instance"]] = defaultdict(list)
"""They are used again, since loading takes longer than a short episode, and `--vary` opens one for each."""


class Port:
    """Sets or gets some variables, with one call for each run of them that has one type."""

    def __init__(self, instance: "Instance", verb: str, variables: Sequence[Any]) -> None:
        self.names, self.calls, first = [item.name for item in variables], [], 0
        for kind, run in itertools.groupby(variables, instance.type_of):
            numbers = [item.valueReference for item in run]
            references, count = (ctypes.c_uint * len(numbers))(*numbers), ctypes.c_size_t(len(numbers))
            buffer = (instance.value_type(kind) * len(numbers))()
            call = instance.bound(verb + kind, references, count, buffer, *[count] * (instance.version == 3))
            self.calls.append((call, buffer, slice(first, first := first + len(numbers))))

    def set(self, values: list[Any]) -> int:
        for call, buffer, own in self.calls:
            buffer[:] = values[own]
            if (status := call()) > WARNING:
                return status
        return 0

    def get(self, into: dict[str, Any]) -> int:
        values = []
        for call, buffer, _ in self.calls:
            if (status := call()) > WARNING:
                return status
            values += buffer[:]
        into.update(zip(self.names, values))  # noqa: B905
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
        self.component, self.ends = ctypes.c_void_p(self.fmu.component), ctypes.c_bool()
        self.time, self.step_size = ctypes.c_double(), ctypes.c_double()
        outputs: list[Any] = (
            [ctypes.c_bool(), self.ends, ctypes.c_bool(), ctypes.c_double()] if self.version == 3 else []
        )
        self.do_step = self.bound("DoStep", self.time, self.step_size, 1, *map(ctypes.byref, outputs))

    @classmethod
    def of(cls, archive: Archive) -> "Instance":
        if not (instance := next((item for item in _loaded[archive] if not item.open), None)):
            if archive.once_per_process and _loaded[archive]:
                raise UsageError(f"{archive.name} {ONCE}. Use --num-envs 1, and raise --workers for speed.")
            _loaded[archive].append(instance := cls(archive))
        instance.open = True
        return instance

    def bound(self, name: str, *arguments: Any) -> Callable[[], int]:
        """One of its functions, with arguments that are C's already. Converting them would cost most of a call."""
        return functools.partial(self.fmu.dll[f"fmi{self.version}{name}"], self.component, *arguments)

    def value_type(self, kind: str) -> Any:
        return getattr(self.fmu.dll, f"fmi{self.version}Set{kind}").argtypes[3]._type_

    def type_of(self, variable: Any) -> str:
        return {2: "Integer", 3: "Int64"}[self.version] if variable.type == "Enumeration" else variable.type

    def begin(self, start: float, values: dict[str, Any]) -> None:
        """A new instance, where one is allowed, since many an FMU's reset forgets part of its state."""
        if self.used and self.archive.once_per_process:
            self.fmu.reset()
        elif self.used or not self.fmu.component:
            self._free()
            self.fmu.instantiate()
            self.component.value = self.fmu.component
        self.used = True
        if Port(self, "Set", [self.archive.settable[name] for name in values]).set([*values.values()]) > WARNING:
            raise UsageError(f"{self.archive.name} refuses the values {values}.")
        if self.version == 2:
            self.fmu.setupExperiment(startTime=start)
        self.fmu.enterInitializationMode(**{"startTime": start} if self.version == 3 else {})
        self.fmu.exitInitializationMode()

    def _free(self) -> None:
        if self.fmu.component:
            self.bound("FreeInstance")()
        self.fmu.component = None

    def close(self) -> None:
        if not self.archive.once_per_process:
            self._free()
        self.open = False
