"""Builds the kernel once for each kind of vector instruction. A build that fails is left out."""

import runpy

from setuptools import Extension, setup

INSTRUCTIONS = {
    "portable": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
}
# These follow the user's CFLAGS, and so undo -Ofast and -ffast-math, which would hide a NaN from the checks.
EXACT_MATHS = ["-O3", "-fno-fast-math", "-fno-unsafe-math-optimizations", "-ffp-contract=fast"]
checksum = runpy.run_path("hogwild/kernel/__init__.py")["source_checksum"]()

setup(
    ext_modules=[
        Extension(
            f"hogwild.kernel._{name}_{checksum}",
            ["hogwild/kernel/kernel.c"],
            extra_compile_args=["-g0", "-w", *EXACT_MATHS, *flags],
            extra_link_args=EXACT_MATHS,
            optional=True,
        )
        for name, flags in INSTRUCTIONS.items()
    ],
    options={"build_ext": {"force": True}},  # setuptools does not notice that a header has changed
)
