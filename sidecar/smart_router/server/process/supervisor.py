"""PID 1 of the injected container.

The kubelet counts a native sidecar in its pod's readiness, so this process must outlive whatever
happens to its children. It restarts each of them alone. When memory runs short it kills the server
itself, because on cgroup v2 the kernel would kill the whole container. It imports nothing heavy:
each child is forked from it and loads what it needs.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from smart_router.backoff import Backoff
from smart_router.errors import InputError, SmartRouterError
from smart_router.limits import MIB
from smart_router.server.memory import private_bytes

log = logging.getLogger(__name__)

_STOP = {signal.SIGTERM, signal.SIGINT}
_FIRST_PAUSE_SECONDS = 0.1
_TICK_SECONDS = 0.025
# The rest is for the kernel's buffers, and for what a child can allocate in one tick.
_SHARE_OF_LIMIT = 0.85


class Child:
    """A process to keep running. Its subclasses say what it does."""

    name: str
    grace_seconds: float  # from SIGTERM to SIGKILL
    longest_pause_seconds: float  # before it is started again
    expendable = False  # whether it is the one to go when memory runs short

    def __init__(self) -> None:
        self.pid: int | None = None
        self.due = 0.0  # the earliest time for its next start
        self.started = 0.0
        self.pauses = Backoff(_FIRST_PAUSE_SECONDS, self.longest_pause_seconds)

    def prepare(self) -> None:
        """In the supervisor, before each start."""

    def run(self) -> None:
        raise NotImplementedError

    def release(self) -> None:
        """Closes what the supervisor holds for it: in the other children, and when it stops."""

    def report(self, problem: str | None) -> None:
        """Hears why it is not running, and hears None once it has run for a while."""


class Supervisor:
    def __init__(self, children: Sequence[Child], restart: bool, memory_limit: int | None) -> None:
        """The children stop in the order given. Without `restart`, the first to end stops all."""
        self._children = children
        self._restart = restart
        self._memory_limit = memory_limit
        self._stopping = False
        self._status = 0
        # Only we hold the writing end, so the children see it close however we end.
        self._lifeline, self._held_end = os.pipe()

    def run(self) -> int:
        """Returns the status to exit with."""
        for number in _STOP:
            signal.signal(number, lambda *_: setattr(self, "_stopping", True))
        try:
            while not self._stopping:
                for child in self._children:
                    self._tend(child)
                self._tick()
        finally:
            self._stopping = True
            for child in self._children:
                self._stop(child)
        return self._status

    def _tend(self, child: Child) -> None:
        now = time.monotonic()
        if child.pid is None and now >= child.due:
            child.started = now
            try:
                child.prepare()
                child.pid = self._fork(child)
            except (SmartRouterError, OSError) as error:
                if not self._restart:
                    raise
                self._schedule(child, f"the {child.name} cannot start: {error}")
        elif child.pid and now - child.started > child.longest_pause_seconds:
            child.pauses.reset()
            child.report(None)

    def _schedule(self, child: Child, problem: str) -> None:
        pause = child.pauses.next()
        child.due = time.monotonic() + pause
        child.report(problem)
        log.error("%s; restarting it in %.1f s", problem, pause)

    def _tick(self) -> None:
        time.sleep(_TICK_SECONDS)
        self._reap()
        if self._memory_limit:
            self._relieve_memory(self._memory_limit)

    def _reap(self) -> None:
        """Also the orphans that PID 1 inherits."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for child in self._children:
                    if child.pid == ended[0]:
                        self._ended(child, os.waitstatus_to_exitcode(ended[1]))

    def _ended(self, child: Child, status: int) -> None:
        child.pid = None
        if self._stopping:
            return
        if self._restart:
            self._schedule(child, f"the {child.name} ended with status {status}")
        else:
            self._stopping, self._status = True, status if status >= 0 else 128 - status

    def _relieve_memory(self, limit: int) -> None:
        running = {child.pid: child for child in self._children if child.pid}
        used = sum(map(private_bytes, [os.getpid(), *running]))
        if used <= limit * _SHARE_OF_LIMIT:
            return
        for pid, child in running.items():
            if child.expendable:
                os.kill(pid, signal.SIGKILL)
                amounts = used // MIB, limit // MIB
                log.error("killed the %s, since we hold %d of our %d MiB", child.name, *amounts)

    def _stop(self, child: Child) -> None:
        child.release()
        if child.pid:
            os.kill(child.pid, signal.SIGTERM)
        deadline = time.monotonic() + child.grace_seconds
        while child.pid:
            if time.monotonic() > deadline:
                os.kill(child.pid, signal.SIGKILL)
            self._tick()

    def _fork(self, child: Child) -> int:
        # Blocked, so that no signal for the child runs our handler there and is lost.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)
        try:
            return os.fork() or self._become(child)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP)

    def _become(self, child: Child) -> NoReturn:
        status = 1
        try:
            self._leave_the_supervisor(child)
            child.run()
            status = 0
        except (SmartRouterError, ImportError) as error:
            print(f"error: {error}", file=sys.stderr, flush=True)
            status = 2 if isinstance(error, InputError) else 1
        except Exception:
            log.exception("the %s failed", child.name)
        finally:
            os._exit(status)  # never return into the supervisor's loop

    def _leave_the_supervisor(self, child: Child) -> None:
        os.close(self._held_end)
        for other in self._children:
            if other is not child:
                other.release()
        threading.Thread(target=self._end_with_the_supervisor, daemon=True).start()
        # Ctrl-C reaches every process of the terminal's group, and the order of stopping is ours.
        os.setpgid(0, 0)
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # it may still write to that terminal
        for number in _STOP:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP)
        if child.expendable:
            with suppress(OSError):  # for when the kernel chooses, as on a node that is short
                Path("/proc/self/oom_score_adj").write_text("1000")

    def _end_with_the_supervisor(self) -> None:
        os.read(self._lifeline, 1)
        os._exit(1)
