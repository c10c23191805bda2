"""Runs the real clients, each in a process that has only the variables that a test gives it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from tests.support.sidecar import PATIENCE_SECONDS

HERE = Path(__file__).parent
NEWER_LIBRARIES = HERE.parents[1] / ".venv-clients"
NODE_MODULES = HERE / "node_modules"
CLAUDE_CODE = NODE_MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs"
KEY = "sk-not-a-real-key"
_LIBRARIES = (
    *("litellm", "agents", "langchain_openai", "langchain_anthropic", "langgraph.prebuilt"),
    *("pydantic_ai.models.openai", "pydantic_ai.models.anthropic", "pydantic_ai.models.google"),
)


class AgentError(Exception):
    """With the program's traceback."""


class Clients:
    def __init__(self, env, home, python):
        self.env, self._home, self._python = env, home, python

    def run(self, program, *arguments, env):
        """What a Python or Node program printed."""
        argv = [str(HERE / program), *arguments]
        if argv[0].endswith(".py"):
            output = self._home / "output"
            print(json.dumps([argv, env, str(output)]), file=self._python.stdin, flush=True)
            if self._python.stdout.readline() != "0\n":
                raise AgentError(output.read_text())
            return output.read_text()
        return self.command(["node", *argv], env=env)

    def command(self, argv, env):
        done = subprocess.run(
            argv,
            env=self.env | env,
            cwd=self._home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


def environment(providers, home):
    assert NODE_MODULES.is_dir(), "`make test-fast` installs the clients"
    return providers.env | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "HF_HUB_CACHE": HF_HUB_CACHE,  # where the embedding model is
        **dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], KEY),
        "NODE_OPTIONS": f"--no-warnings --import={(HERE / 'use_http_proxy.js').as_uri()}",
        "OPENBLAS_NUM_THREADS": "1",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "PYTHONWARNINGS": "ignore",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


@contextmanager
def clients(providers, home):
    env = environment(providers, home)
    assert NEWER_LIBRARIES.is_dir(), "`make test-fast` installs the clients"
    with subprocess.Popen(
        [sys.executable, "-P", HERE / "preloaded.py", *_LIBRARIES],
        env=env | {"PYTHONPATH": str(NEWER_LIBRARIES)},
        cwd=home,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as python:
        yield Clients(env, home, python)
