"""The compiled kernel: dense layers, convolutions and an LSTM. Torch runs whatever it lacks.

`pip install` builds it once for each kind of vector instruction.
"""

import ctypes
import functools
import os
import sysconfig
import zlib
from ctypes import c_long, c_void_p
from pathlib import Path

BUILDS = {"AVX512": ("avx512", "avx2", "portable"), "AVX2": ("avx2", "portable")}
SIGNATURES = {
    "transpose_weights": [c_void_p, c_long],
    "forward": [c_void_p, c_long, c_long, c_long, c_long],
    "backward": [c_void_p, c_long, c_long, c_long],
}


def source_checksum() -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.[ch]"))))


def builds() -> dict[str, Path]:
    """Those that are current and that this processor can run, fastest first."""
    import torch

    names = BUILDS.get(torch.backends.cpu.get_cpu_capability(), ("portable",))
    # A build from other sources would misread the structures that it is given, so its name has their checksum.
    ending = f"{source_checksum()}{sysconfig.get_config_var('EXT_SUFFIX')}"
    paths = {name: Path(__file__).with_name(f"_{name}_{ending}") for name in names}
    return {name: path for name, path in paths.items() if path.exists()}


@functools.cache
def library() -> ctypes.CDLL | None:
    """The fastest build. The variable HOGWILD_KERNEL may name another, or `off`."""
    found = builds()
    path = found.get(os.environ.get("HOGWILD_KERNEL") or next(iter(found), ""))
    if path is None:
        return None
    loaded = ctypes.CDLL(str(path))
    for name, arguments in SIGNATURES.items():
        getattr(loaded, name).argtypes = arguments
        getattr(loaded, name).restype = None
    return loaded
