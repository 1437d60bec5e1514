"""Stands in for a test rig: only one copy can be open on this machine at a time."""

import fcntl
import tempfile
from pathlib import Path

from tank import Tank


class Rig(Tank):
    def __init__(self) -> None:
        super().__init__()
        self.connection = Path(tempfile.gettempdir(), "example-rig.lock").open("a")  # noqa: SIM115
        fcntl.flock(self.connection, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def close(self) -> None:
        self.connection.close()
