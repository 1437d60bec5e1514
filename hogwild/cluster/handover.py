"""Gives the run's shared memory to the hub, which Ray starts and which so inherits nothing."""

import contextlib
import socket
import tempfile
import threading
from pathlib import Path


class Handover:
    """A socket in a folder that only this user can enter. It stays open, since Ray may restart the hub."""

    def __init__(self, descriptor: int) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="hogwild-", dir="/tmp")  # a socket's path must be short
        self.address = str(Path(self.folder.name, "memory"))
        self.server = socket.socket(socket.AF_UNIX)
        self.server.setblocking(True)  # whatever default time-out the user's program has set
        self.server.bind(self.address)
        self.server.listen()
        threading.Thread(target=self._serve, args=(descriptor,), daemon=True).start()

    def _serve(self, descriptor: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                with self.server.accept()[0] as connection:
                    socket.send_fds(connection, [b"m"], [descriptor])

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()
        self.folder.cleanup()


def receive(address: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        return socket.recv_fds(connection, 1, 1)[1][0]
