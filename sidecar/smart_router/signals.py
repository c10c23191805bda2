"""How our processes are told to stop."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

KILLED = 128  # a shell adds the signal's number to this


def stop_signal() -> asyncio.Event:
    """For a server. It is set by SIGTERM or Ctrl-C."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """For a command that must clean up, which Python's usual handling of SIGTERM would skip."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(KILLED + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
