"""`smart-router`, but stopping when its input closes, as that does however its parent ends."""

import os
import signal
import threading

from smart_router_operator.cli.main import main


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    main()
