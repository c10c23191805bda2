"""Asks once with tools, and then does what its arguments say. It is quick to start."""

import json
import os
import signal
import sys
import time
import urllib.request

names = [f"{verb}_order" for verb in ("find", "cancel", "refund")]
if "many" in sys.argv:
    names += [f"water_plant_{number}" for number in range(40)]
functions = [{"name": name, "description": f"{name.replace('_', ' ')}. " * 30} for name in names]
ask = {
    "model": "gpt-5.4",
    "messages": [{"role": "user", "content": "Where is order 7?"}],
    "tools": [{"type": "function", "function": each} for each in functions],
}
url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
with urllib.request.urlopen(url, json.dumps(ask).encode()) as reply:
    message = json.load(reply)["choices"][0]["message"]

if "wait" in sys.argv:
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    print("waiting, on a terminal:", sys.stdin.isatty(), flush=True)
    while not heard:
        time.sleep(0.01)
    time.sleep(0.3)
    # The proxy still serves an agent that tidies up.
    urllib.request.urlopen(url, json.dumps(ask).encode()).close()
    print("interrupts:", len(heard))
    sys.exit(3)
print(message["content"], sys.stdin.read())
