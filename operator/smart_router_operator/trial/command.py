"""Runs the user's command as if we were not there.

It shares our streams and our process group, so a terminal's keys, job control and pipes work as
ever. We outlive a signal, to write the report, and pass it on if it was sent to us alone.
"""

import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from smart_router.signals import KILLED

_PASSED_ON = (
    *(signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT),
    *(signal.SIGUSR1, signal.SIGUSR2),
)


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns its exit status, as a shell would."""
    with _catching_signals() as caught:
        witness = _Witness()
        child = subprocess.Popen(command, env=environment, close_fds=False)
        while (status := child.poll()) is None:
            with suppress(Empty):
                if (number := caught.get(timeout=1)) == signal.SIGCHLD:
                    continue
                if witness.is_alive():
                    child.send_signal(number)
                else:
                    witness.end()
                    witness = _Witness()
        witness.end()
    return status if status >= 0 else KILLED - status


@contextmanager
def _catching_signals() -> Iterator[SimpleQueue[int]]:
    caught: SimpleQueue[int] = SimpleQueue()
    # The command inherits one that is ignored, as under nohup, only if we leave it so.
    heeded = [each for each in _PASSED_ON if signal.getsignal(each) != signal.SIG_IGN]
    before = {
        each: signal.signal(each, lambda number, _: caught.put(number))
        for each in (*heeded, signal.SIGCHLD)
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Witness:
    """An idle process in our group. A signal that ends it has reached the command as well.

    Nothing else tells Ctrl-C from `kill`, and many programs take a second Ctrl-C to mean "now".
    """

    def __init__(self) -> None:
        self._cat = subprocess.Popen(
            ["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def is_alive(self) -> bool:
        assert self._cat.stdin
        assert self._cat.stdout
        with suppress(BrokenPipeError):
            self._cat.stdin.write(b".")
        return bool(self._cat.stdout.read(1))

    def end(self) -> None:
        self._cat.communicate()
