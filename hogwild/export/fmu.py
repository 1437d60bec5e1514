"""Packs the C header as an FMI 2.0 co-simulation FMU, with its source and a binary for this platform."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from hogwild.envs.spaces import MASK
from hogwild.errors import UsageError, require
from hogwild.export.c_header import c_file, c_name, compile_library
from hogwild.export.checking import Written
from hogwild.export.program import Program
from hogwild.export.signals import Signal, score_words, signals
from hogwild.storage.checkpoint import Checkpoint

MOST_PORTS = 10_000
# A master exchanges values only between its steps, so each step delays the action. It is asked for short ones.
STEPS_PER_DECISION = 100
SETTINGS = """\
#define PERIOD {period!r}
#define START {{{starts}}}
#ifndef FMI2_OVERRIDE_FUNCTION_PREFIX /* which the build of a shared library defines */
#define FMI2_FUNCTION_PREFIX {name}_
#endif
"""


def _text(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _description(model: Checkpoint, name: str, guid: str, inputs: list[Signal], outputs: list[Signal]) -> bytes:
    root = Element("fmiModelDescription", fmiVersion="2.0", modelName=name, guid=guid, generationTool="hogwild")
    root.set("description", _text(score_words(model)))
    kind = SubElement(root, "CoSimulation", modelIdentifier=name, canHandleVariableCommunicationStepSize="true")
    SubElement(SubElement(kind, "SourceFiles"), "File", name="fmu.c")
    if units := sorted({_text(signal.unit) for signal in inputs + outputs if signal.unit}):
        SubElement(root, "UnitDefinitions").extend(Element("Unit", name=unit) for unit in units)
    if seconds := model.config.facts.step_seconds:
        SubElement(root, "DefaultExperiment", stepSize=repr(seconds / STEPS_PER_DECISION))
    variables = SubElement(root, "ModelVariables")
    names = {"status"}

    def port(name: str, causality: str, description: str) -> Element:
        number = str(len(variables))
        return SubElement(
            variables, "ScalarVariable", name=name, valueReference=number, causality=causality, description=description
        )

    for causality, ports in (("input", inputs), ("output", outputs)):
        for signal in ports:
            own = _text(signal.name)
            while own in names:
                own += f"_{causality}"
            names.add(own)
            real = SubElement(port(own, causality, signal.range_words), "Real")
            real.attrib |= {"unit": _text(signal.unit)} if signal.unit else {}
            real.attrib |= {"start": repr(signal.usual)} if causality == "input" else {}
    SubElement(status := port("status", "output", "0: ok; 1: out of range; 2: bad input"), "Integer")
    status.set("variability", "discrete")
    structure = SubElement(root, "ModelStructure")
    for group in ("Outputs", "InitialUnknowns"):
        indices = range(len(inputs) + 1, len(variables) + 1)
        SubElement(structure, group).extend(Element("Unknown", index=str(index)) for index in indices)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True)


def fmu_file(model: Checkpoint, program: Program, path: Path) -> Written:
    require("fmpy", "fmu", "--fmu")
    import fmpy

    if not shutil.which("cc"):
        raise UsageError("--fmu builds a binary, and so needs a C compiler named cc.")
    masks = [Signal(f"{MASK}[{index}]", "", 0, 1, 1.0) for index in range(program.mask.size if program.mask else 0)]
    inputs = signals(program, "observation") + masks
    name = c_name(path)
    if len(inputs) > MOST_PORTS:
        raise UsageError(f"This policy has {len(inputs):,} inputs, and an FMU of ours at most {MOST_PORTS:,}. Use --c.")
    header = c_file(model, program, Path("policy.h")).content
    period = model.config.facts.step_seconds or 0
    starts = ", ".join(repr(signal.usual) for signal in inputs)
    description = _description(model, name, hashlib.md5(header).hexdigest(), inputs, signals(program, "action"))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "fmu")
        binary = folder / "binaries" / fmpy.platform / f"{name}{fmpy.sharedLibraryExtension}"
        binary.parent.mkdir(parents=True)
        sources = folder / "sources"
        sources.mkdir()
        (sources / "policy.h").write_bytes(header)
        (sources / "settings.h").write_text(SETTINGS.format(period=period, starts=starts, name=name))
        shutil.copy(Path(__file__).with_name("fmu.c"), sources)
        (folder / "modelDescription.xml").write_bytes(description)
        flags = "-O2", "-DFMI2_OVERRIDE_FUNCTION_PREFIX", f"-I{sources}", f"-I{Path(fmpy.__file__).with_name('c-code')}"
        compile_library('#include "fmu.c"', binary, *flags)
        return Written(Path(shutil.make_archive(str(folder), "zip", folder)).read_bytes())
