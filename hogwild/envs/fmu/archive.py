"""An FMU's file: what it says of its variables, and its contents unpacked."""

import functools
import hashlib
import math
import os
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hogwild.errors import UsageError, refusing, require, suggestion

NOT_NUMBERS = ("String", "Binary", "Clock")
MOST_LISTED = 40


def is_real(variable: Any) -> bool:
    return variable.type in ("Real", "Float32", "Float64")


def declared(variable: Any, name: str) -> Any:
    """An attribute such as the unit, which the variable may leave to its type."""
    own = getattr(variable, name)
    return getattr(variable.declaredType, name, None) if own is None else own


def items(variable: Any) -> list[int]:
    """The values of an enumeration, which need not follow each other."""
    return sorted(int(item.value) for item in getattr(variable.declaredType, "items", None) or ())


def bounds(variable: Any) -> tuple[float, float]:
    """Those that the variable declares, within those of its type."""
    low = declared(variable, "min")
    high = declared(variable, "max")
    least, most = (0, 1) if variable.type == "Boolean" else (-math.inf, math.inf)
    if values := items(variable):
        least = values[0]
        most = values[-1]
    elif "Int" in variable.type:
        kind = np.iinfo(variable.type.lower().replace("integer", "int32"))
        least = kind.min
        most = kind.max
    return max(least, -math.inf if low is None else float(low)), min(most, math.inf if high is None else float(high))


class Archive:
    def __init__(self, path: Path) -> None:
        import fmpy

        self.name = path.name
        with refusing(f"{path} is not an FMU, or is damaged"):
            self.description = fmpy.read_model_description(str(path), validate=False)
            with zipfile.ZipFile(path) as contents:
                names = contents.namelist()
        if self.description.fmiVersion.startswith("1") or not self.description.coSimulation:
            raise UsageError(f"{path} is not for co-simulation in FMI 2 or 3. Export it again as one of those.")
        library = self.description.coSimulation.modelIdentifier + fmpy.sharedLibraryExtension
        wanted = (f"binaries/{platform}/{library}" for platform in (fmpy.platform_tuple, fmpy.platform))
        self.binary = next((name for name in wanted if name in names), "")
        if not self.binary:
            platforms = sorted({name.split("/")[1] for name in names if re.match("binaries/[^/]+/.", name)})
            raise UsageError(
                f"{path} has no binary for {fmpy.platform}. It has {', '.join(platforms) or 'none'}. "
                "Export it again for this platform, or build its C code with: fmpy compile FILE"
            )
        self.once_per_process = bool(self.description.coSimulation.canBeInstantiatedOnlyOncePerProcess)
        self.variables = {
            item.name: item
            for item in self.description.modelVariables
            if item.type not in NOT_NUMBERS and not item.dimensions and item.causality != "independent"
        }
        """The single numbers."""
        self.settable = {
            item.name: item
            for item in self.description.modelVariables
            if item.start is not None and item.variability != "constant" and not item.dimensions
        }
        """Those that have a start value."""
        # Unpacked once for all processes and runs, since a process that is killed could not remove its own copy.
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hogwild", "fmu").absolute()
        self.folder = cache / hashlib.sha256(path.read_bytes()).hexdigest()[:40]
        if not self.folder.exists():
            with refusing(f"Cannot write {self.folder}", OSError):
                cache.mkdir(parents=True, exist_ok=True)
                partial = Path(fmpy.extract(path, tempfile.mkdtemp(dir=cache)))
            try:
                partial.rename(self.folder)
            except OSError:  # another process was first
                shutil.rmtree(partial)

    def having(self, causality: str) -> list[str]:
        return [name for name, item in self.variables.items() if item.causality == causality]

    def original(self, name: str) -> str:
        """In FMI 3, an alias is a second name for a variable."""
        variable = self.variables.get(name)
        return variable.alias.name if variable and variable.alias else name

    def refuse(self, name: str, role: str, choices: list[str]) -> UsageError:
        listed = ", ".join(choices[:MOST_LISTED]) + ", …" * (len(choices) > MOST_LISTED)
        return UsageError(f"{self.name} has no {role} {name!r}.{suggestion(name, choices)} It has {listed or 'none'}.")


@functools.cache
def open_archive(path: str) -> Archive:
    """Once in each process, so that replacing the file does not change a live run."""
    require("fmpy", "fmu", "An FMU")
    if not Path(path).is_file():
        raise UsageError(f"The file {path} does not exist.")
    return Archive(Path(path))
