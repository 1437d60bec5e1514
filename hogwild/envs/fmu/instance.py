"""One running copy of an FMU. FMPy loads it, and each step then calls its functions with buffers that are made once."""

import ctypes
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from hogwild.envs.fmu.archive import Archive, bounds, is_real, items
from hogwild.errors import UsageError

# FMI's statuses
WARNING = 1
DISCARD = 2
FATAL = 4
TERMINATED = 3  # which status fmi2GetBooleanStatus is asked for
ONCE = "allows only one copy in a process (canBeInstantiatedOnlyOncePerProcess)"
_loaded: defaultdict[Archive, list["Instance"]] = defaultdict(list)
"""They are used again, since loading takes longer than a short episode, and `--vary` opens one for each."""


class Port:
    """Sets or gets some variables, with one call for each run of them that has one type."""

    def __init__(self, instance: "Instance", verb: str, variables: Sequence[Any]) -> None:
        self.names = [item.name for item in variables]
        self.calls = []
        first = 0
        for kind, run in itertools.groupby(variables, instance.type_of):
            numbers = [item.valueReference for item in run]
            references = (ctypes.c_uint * len(numbers))(*numbers)
            count = ctypes.c_size_t(len(numbers))
            buffer = (instance.value_type(kind) * len(numbers))()
            call = instance.bound(verb + kind, references, count, buffer, *[count] * (instance.version == 3))
            self.calls.append((call, buffer, slice(first, first := first + len(numbers))))

    def set(self, values: list[Any]) -> int:
        for call, buffer, own in self.calls:
            buffer[:] = values[own]
            status = call()
            if status > WARNING:
                return status
        return 0

    def get(self, into: dict[str, Any]) -> int:
        values = []
        for call, buffer, _ in self.calls:
            status = call()
            if status > WARNING:
                return status
            values += buffer[:]
        into.update(zip(self.names, values))  # noqa: B905
        return 0


def typed(variable: Any, value: Any) -> Any:
    """A value that the user gave to a variable, as the FMU takes it."""
    if variable.initial == "approx":
        raise UsageError(f"{variable.name} cannot be set. The model works it out, and its start value is only a guess.")
    if variable.type == "String":
        return str(value).encode()
    if not isinstance(value, int | float) or not (is_real(variable) or float(value).is_integer()):
        raise UsageError(f"{variable.name} is of the type {variable.type}, and cannot be {value!r}.")
    low, high = bounds(variable)
    values = items(variable)
    if not low <= value <= high or (values and value not in values):
        allowed = f"one of {', '.join(map(str, values))}" if values else f"from {low:g} to {high:g}"
        raise UsageError(f"{variable.name} must be {allowed}, not {value:g}.")
    return value if is_real(variable) else int(value)


class Instance:
    def __init__(self, archive: Archive) -> None:
        from fmpy.fmi2 import FMU2Slave
        from fmpy.fmi3 import FMU3Slave

        description = archive.description
        model = description.coSimulation.modelIdentifier
        self.archive = archive
        self.version = int(description.fmiVersion[0])
        self.fmu = {2: FMU2Slave, 3: FMU3Slave}[self.version](
            guid=description.guid,
            modelIdentifier=model,
            unzipDirectory=str(archive.folder),
            libraryPath=str(archive.folder / archive.binary),
            instanceName=f"{model}_{os.getpid()}_{len(_loaded[archive])}",  # some keep files under this name
        )
        self.fmu.instantiate()
        self.used = self.open = False
        self.component = ctypes.c_void_p(self.fmu.component)
        self.ends = ctypes.c_bool()
        self.time = ctypes.c_double()
        self.step_size = ctypes.c_double()
        outputs: list[Any] = (
            [ctypes.c_bool(), self.ends, ctypes.c_bool(), ctypes.c_double()] if self.version == 3 else []
        )
        self.do_step = self.bound("DoStep", self.time, self.step_size, 1, *map(ctypes.byref, outputs))

    @classmethod
    def of(cls, archive: Archive) -> "Instance":
        instance = next((item for item in _loaded[archive] if not item.open), None)
        if not instance:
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

    def has_ended(self) -> bool:
        """After a discarded step: whether the model has ended the simulation, which is no failure."""
        if self.version == 2:
            answer = ctypes.c_int()
            status = self.bound("GetBooleanStatus", TERMINATED, ctypes.byref(answer))()
            self.ends.value = status <= WARNING and bool(answer.value)
        return self.ends.value

    def _set(self, values: dict[str, Any], inputs: bool) -> None:
        variables = self.archive.settable
        own = {name: value for name, value in values.items() if (variables[name].causality == "input") == inputs}
        if Port(self, "Set", [variables[name] for name in own]).set([*own.values()]) > WARNING:
            raise UsageError(f"{self.archive.name} refuses the values {own}.")

    def begin(self, start: float, stop: float, values: dict[str, Any]) -> None:
        """A new instance, where one is allowed, since many an FMU's reset forgets part of its state."""
        if self.used and self.archive.once_per_process:
            self.fmu.reset()
        elif self.used or not self.fmu.component:
            self._free()
            self.fmu.instantiate()
            self.component.value = self.fmu.component
        self.used = True
        self.ends.value = False
        self._set(values, inputs=False)
        times = {"startTime": start, "stopTime": stop}
        if self.version == 2:
            self.fmu.setupExperiment(**times)
        self.fmu.enterInitializationMode(**times if self.version == 3 else {})
        self._set(values, inputs=True)
        self.fmu.exitInitializationMode()

    def _free(self) -> None:
        if self.fmu.component:
            self.bound("FreeInstance")()
        self.fmu.component = None

    def close(self) -> None:
        self._free()
        self.open = False
        if self.archive.once_per_process:  # only loading it anew allows another instance
            self.fmu.freeLibrary()
            _loaded[self.archive].remove(self)
