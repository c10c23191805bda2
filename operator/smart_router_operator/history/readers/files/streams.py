"""Opens a file's bytes as a stream, unpacked, and shows how far the reading has got."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from smart_router.errors import InputError
from smart_router.limits import MIB
from smart_router_operator.printing import progress

_LARGE_BYTES = 32 * MIB  # less than this is read before a progress bar would help
_HEAD_BYTES = 64 * 1024


@dataclass(frozen=True)
class OpenFile:
    name: str  # what messages should call it
    stream: IO[bytes]  # unpacked
    head: bytes  # its first bytes, which the stream still has
    path: Path | None  # where it is a plain local file


@contextmanager
def reporting(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that is told of each piece that has been read."""
    done = 0
    with progress() if total >= _LARGE_BYTES else nullcontext() as bar:

        def report(size: int) -> None:
            nonlocal done
            done += size
            if bar:
                bar(f"Reading {label}", done / total)

        yield report


class _Stream(io.RawIOBase):
    """Makes a stream of a function that reads."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read = read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def opened(
    name: str, file: IO[bytes], report: Callable[[int], None], path: Path | None = None
) -> OpenFile:
    def counted(size: int) -> bytes:
        data = file.read(size)
        report(len(data))
        return data

    def unpacked(size: int) -> bytes:
        try:
            return packed.read(size)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{name}:1: the gzip data is damaged or cut short") from error

    stream = io.BufferedReader(_Stream(counted), _HEAD_BYTES)
    if stream.peek().startswith(b"\x1f\x8b"):
        packed, path = gzip.GzipFile(fileobj=stream), None
        stream = io.BufferedReader(_Stream(unpacked), _HEAD_BYTES)
    return OpenFile(name, stream, stream.peek(), path)
