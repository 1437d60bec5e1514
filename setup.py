"""Builds the kernel once for each kind of vector instruction. A build that fails is left out."""

import runpy

from setuptools import Extension, setup

INSTRUCTIONS = {
    "portable": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mfma"],
}
checksum = runpy.run_path("hogwild/kernel/__init__.py")["source_checksum"]()

setup(
    ext_modules=[
        Extension(
            f"hogwild.kernel._{name}",
            ["hogwild/kernel/kernel.c"],
            define_macros=[("SOURCE_CHECKSUM", f"{checksum}u")],
            extra_compile_args=["-O3", "-g0", "-w", "-fno-math-errno", *flags],
            optional=True,
        )
        for name, flags in INSTRUCTIONS.items()
    ],
    options={"build_ext": {"force": True}},  # setuptools does not notice that a header has changed
)
