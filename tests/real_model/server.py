"""llama.cpp on one thread, with the model that run.sh has prepared."""

import os
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import listening
from tests.support.sidecar import eventually


@contextmanager
def llama_server():
    template = Path(__file__).with_name("tools.jinja")
    argv = ["llama-server", "--model", os.environ["REAL_MODEL"], "--offline", "--ctx-size", 4096]
    argv += ["--jinja", "--chat-template-file", template, "--threads", 1, "--parallel", 1]
    one_core = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with listening([*argv, "--host", "127.0.0.1", "--port"], os.environ | one_core) as server:
        url = server.url
        eventually(lambda: httpx.get(f"{url}/health", trust_env=False).is_success, "the model")
        yield url
