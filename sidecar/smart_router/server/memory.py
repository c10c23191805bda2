"""One allowance of memory for all the work that callers can cause.

On cgroup v2, running out of memory kills the whole container, and that makes the agent's pod
unready. So a request claims its memory before it uses it, and is shed if there is none. The
catalogues that we keep draw on the same allowance. The amounts are estimates that lean high;
tests/bench/memory.py checks them against the real peak.
"""

import ctypes
import gc
import mmap
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from smart_router.errors import SmartRouterError
from smart_router.limits import MIB

_USUAL_CEILING = 400 * MIB
# Outside the allowance: the libraries, an artifact of some hundreds of tools with the default
# embedder, the spool, and the sockets' buffers.
_FIXED_BYTES = 230 * MIB
_LEAST_ALLOWANCE = 32 * MIB
# Kept for ordinary requests, so that no flood of large ones can crowd them out.
_RESERVE_BYTES = 8 * MIB
_ORDINARY_BYTES = MIB // 2
# Large requests wait for one core, so more than this of them at once would gain nothing.
_CROWD_BYTES = 16 * MIB
_PASSING_BYTES = 16 * MIB  # never kept, so that a large request always gets its turn

_LIMIT_FILES = ("memory.max", "memory/memory.limit_in_bytes")  # cgroup v2, and v1
_NO_LIMIT = 2**60  # cgroup v1 says "none" with a huge number

_M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class NoMemoryError(SmartRouterError):
    def __init__(self, needed: int, for_good: bool) -> None:
        super().__init__(
            f"this needs about {needed // MIB} MiB of memory, which is more than the sidecar has "
            "for it: raise its memory limit or --memory-mib"
            if for_good
            else "the sidecar is short of memory; try again"
        )
        self.needed, self.for_good = needed, for_good


def ceiling(asked_mib: int | None, limit: int | None) -> int:
    """The most that the server may hold. The rest of the container's limit is for the other two."""
    if asked_mib:
        wanted = asked_mib * MIB
    else:  # a limit above the usual 1 GiB is a request for more
        wanted = max(_USUAL_CEILING, (limit or 0) * _USUAL_CEILING // (1024 * MIB))
    return min(wanted, limit * 4 // 5) if limit else wanted


class MemoryBudget:
    def __init__(self, ceiling_bytes: int = _USUAL_CEILING) -> None:
        self._allowance = max(ceiling_bytes - _FIXED_BYTES, _LEAST_ALLOWANCE)
        self.largest = self._allowance - _RESERVE_BYTES  # for one request
        self.most_kept = self.largest - min(_PASSING_BYTES, self.largest // 4)  # for catalogues
        self.kept: Callable[[], int] = lambda: 0  # what the catalogues hold
        self._claimed = 0

    def shortfall(self, more: int, ordinary: bool = False) -> int:
        room = self._allowance if ordinary else self.largest
        return max(0, self._claimed + self.kept() + more - room)

    @contextmanager
    def claim(self) -> Iterator["Claim"]:
        claim = Claim(self)
        try:
            yield claim
        finally:
            claim.resize(0)

    def move(self, old: int, new: int) -> None:
        ordinary = new <= _ORDINARY_BYTES
        crowded = not ordinary and self._claimed - old > _CROWD_BYTES
        if new > old and (crowded or self.shortfall(new - old, ordinary)):
            raise NoMemoryError(new, for_good=new > self.largest)
        self._claimed += new - old


class Claim:
    """The memory of one request."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        self.size = 0

    def resize(self, size: int) -> None:
        self._budget.move(self.size, size)
        self.size = size


def container_limit(cgroup: Path = Path("/sys/fs/cgroup")) -> int | None:
    for name in _LIMIT_FILES:
        with suppress(OSError, ValueError):  # cgroup v2 says "max"
            if (limit := int((cgroup / name).read_text())) < _NO_LIMIT:
                return limit
    return None


def private_bytes(pid: int) -> int:
    """Leaves out the pages of files, which the kernel takes back before it kills anything."""
    try:
        _, resident, of_files, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    except OSError:
        return 0
    return (resident - of_files) * mmap.PAGESIZE


def share_one_heap() -> None:
    """Otherwise each loading thread keeps a heap of its own, as large as it ever was."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def release() -> None:
    """After a swap: the old routers hold cycles, and would linger until a rare full collection."""
    gc.collect()
    if _glibc:
        _glibc.malloc_trim(0)
