"""The real command, with a stand-in for the proxy that shows what the supervisor does with it.

Each connection gets the stand-in's pid and arguments. After SIGTERM it reports one last turn to the
server, as a draining proxy does.
"""

import json
import os
import signal
import sys
import time
import types
import urllib.request

import smart_router.proxy
from smart_router_operator.cli.main import main


def run(listener, upstreams, sidecar_url):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    facts = {"pid": os.getpid(), "upstreams": upstreams, "numpy": "numpy" in sys.modules}
    facts["secret"] = os.environ["SMART_ROUTER_SECRET"]
    try:
        while True:
            with listener.accept()[0] as connection:
                connection.sendall(json.dumps(facts).encode())
    except KeyboardInterrupt:
        time.sleep(0.3)
        events = json.dumps({"sessions": [{"id": "drained", "turns": [{}]}]}).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{sidecar_url}/v1/events", events)


if __name__ == "__main__":
    smart_router.proxy.process = types.SimpleNamespace(run=run)
    main()
