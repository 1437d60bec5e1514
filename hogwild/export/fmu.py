"""Packs the C header as an FMI 2.0 co-simulation FMU, with its source and a binary for this platform."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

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


DESCRIPTION = """\
<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="{name}" guid="{guid}" generationTool="hogwild" description={score}>
<CoSimulation modelIdentifier="{name}" canHandleVariableCommunicationStepSize="true">
<SourceFiles><File name="fmu.c"/></SourceFiles>
</CoSimulation>
{units}
{experiment}
<ModelVariables>
{ports}
<ScalarVariable name="status" valueReference="{count}" causality="output" variability="discrete"
 description="0: ok; 1: out of range; 2: bad input"><Integer/></ScalarVariable>
</ModelVariables>
<ModelStructure><Outputs>{outputs}</Outputs><InitialUnknowns>{outputs}</InitialUnknowns></ModelStructure>
</fmiModelDescription>
"""


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _description(model: Checkpoint, name: str, guid: str, inputs: list[Signal], outputs: list[Signal]) -> bytes:
    names = {"status"}
    ports = []
    for number, signal in enumerate(inputs + outputs):
        causality, start = ("input", f'start="{signal.usual!r}"') if number < len(inputs) else ("output", "")
        own = _printable(signal.name)
        while own in names:
            own += f"_{causality}"
        names.add(own)
        unit = signal.unit and f"unit={quoteattr(_printable(signal.unit))}"
        ports.append(
            f'<ScalarVariable name={quoteattr(own)} valueReference="{number}" causality="{causality}" '
            f'description="{signal.range_words}"><Real {unit} {start}/></ScalarVariable>'
        )
    units = {f"<Unit name={quoteattr(_printable(signal.unit))}/>" for signal in inputs + outputs if signal.unit}
    seconds = model.config.facts.step_seconds
    return DESCRIPTION.format(
        name=name,
        guid=guid,
        score=quoteattr(_printable(score_words(model))),
        units=f"<UnitDefinitions>{''.join(sorted(units))}</UnitDefinitions>" if units else "",
        experiment=f'<DefaultExperiment stepSize="{seconds / STEPS_PER_DECISION!r}"/>' if seconds else "",
        ports="\n".join(ports),
        count=len(ports),
        outputs="".join(f'<Unknown index="{number + 1}"/>' for number in range(len(inputs), len(ports) + 1)),
    ).encode()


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
