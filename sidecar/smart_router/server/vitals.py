"""The few facts that must outlive the server: what it held when it crashed, and how often it has.

They lie in memory that the supervisor shares with its children, so that keeping them current costs
one assignment, and SIGKILL cannot lose them.
"""

import ctypes
import mmap
import os
import time
from pathlib import Path
from typing import Self

_ERROR_BYTES = 512


class Vitals(ctypes.Structure):
    _fields_ = (
        ("waiting", ctypes.c_int64),  # session parts that only the server's memory holds
        ("dropped", ctypes.c_int64),  # session parts given up for any reason, crashes included
        ("lost", ctypes.c_int64),  # those that crashes lost
        ("lost_at", ctypes.c_double),  # when one last did, in seconds since 1970
        ("crashes", ctypes.c_int64),
        ("running", ctypes.c_bool),  # still true at the next start, after a crash
        ("proxy_port", ctypes.c_int64),  # 0 while there is no proxy
        ("_proxy_error", ctypes.c_char * _ERROR_BYTES),
    )
    _proxy_error: bytes
    running: bool
    waiting: int

    @classmethod
    def shared(cls, file: Path | None = None) -> Self:
        """Children that are forked later see the same. A file outlives this process too."""
        size = ctypes.sizeof(cls)
        if file is None:
            return cls.from_buffer(mmap.mmap(-1, size))
        with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as opened:
            # Written now, since touching a page that a full disk cannot give would end us.
            opened.write(bytes(max(size - len(opened.read()), 0)))
            opened.flush()
            return cls.from_buffer(mmap.mmap(opened.fileno(), size))

    def note_start(self) -> None:
        """Counts what the server before this one took with it."""
        self.crashes += self.running
        self.running = True
        if self.waiting:
            self.lost += self.waiting
            self.dropped += self.waiting
            self.waiting, self.lost_at = 0, time.time()

    @property
    def proxy_error(self) -> str | None:
        return self._proxy_error.decode(errors="ignore") or None

    @proxy_error.setter
    def proxy_error(self, text: str | None) -> None:
        self._proxy_error = (text or "").encode(errors="replace")[:_ERROR_BYTES]
