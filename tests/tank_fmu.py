"""Builds fixtures/tank.c into an FMU."""

import functools
import subprocess
import tempfile
import zipfile
from pathlib import Path

import fmpy
from fmpy.fmi2 import FMU2Slave
from fmpy.fmi3 import FMU3Slave

VARIABLES = [
    ("valve", "Real", "input", 'start="0" min="0" max="100" unit="%"'),
    ("level", "Real", "output", 'unit="m"'),
    ("target", "Real", "parameter", 'start="0.5" unit="m"'),
    ("tank.area", "Real", "parameter", 'start="4"'),
    ("breaks_at", "Real", "parameter", 'start="1e9"'),
    ("fault", "Integer", "parameter", 'start="0"'),
    ("pump", "Integer", "input", 'start="0" min="0" max="2"'),
    ("boost", "Boolean", "input", 'start="false"'),
    ("high", "Boolean", "output", ""),
    ("steps", "Integer", "local", ""),
]


@functools.cache
def _library(version, once):
    with tempfile.TemporaryDirectory() as folder:
        unused = (name for name in dir({2: FMU2Slave, 3: FMU3Slave}[version]) if name.startswith(f"fmi{version}"))
        Path(folder, "rest.c").write_text(
            "".join(f"__attribute__((weak)) int {name}() {{ return 3; }}" for name in unused)
        )
        flags = [f"{folder}/rest.c", "-O2", "-shared", "-fPIC", f"-DFMI={version}", *["-DONCE"] * once]
        subprocess.run(
            ["cc", *flags, Path(__file__).parent / "fixtures/tank.c", "-o", f"{folder}/so", "-lm"], check=True
        )
        return Path(folder, "so").read_bytes()


def _variable(version, number, name, kind, causality, more):
    variability = "fixed" if causality == "parameter" else "continuous" if kind == "Real" else "discrete"
    common = f'name="{name}" valueReference="{number}" causality="{causality}" variability="{variability}"'
    if version == 2:
        return f"<ScalarVariable {common}><{kind} {more}/></ScalarVariable>"
    return f"<{ {'Real': 'Float64', 'Integer': 'Int32'}.get(kind, kind) } {common} {more}/>"


def build(path="tank.fmu", version=2, once=False, platform=None, edit=str):
    variables = "".join(_variable(version, number, *item) for number, item in enumerate(VARIABLES))
    description = f"""<fmiModelDescription fmiVersion="{version}.0" modelName="tank" guid="1" instantiationToken="1">
        <CoSimulation modelIdentifier="tank" canBeInstantiatedOnlyOncePerProcess="{str(once).lower()}"/>
        <ModelVariables>{variables}</ModelVariables><ModelStructure/></fmiModelDescription>"""
    platform = platform or {2: fmpy.platform, 3: fmpy.platform_tuple}[version]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("modelDescription.xml"), edit(description))
        suffix = ".dll" if "win" in platform.replace("darwin", "") else fmpy.sharedLibraryExtension
        archive.writestr(zipfile.ZipInfo(f"binaries/{platform}/tank{suffix}"), _library(version, once))
    return str(Path(path).resolve())
