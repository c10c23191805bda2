"""The snippets of docs/guides/frameworks.md, run as they stand through `try`."""

import re
import shlex
import subprocess
import sys

from smart_router_operator.history.readers import read_history
from smart_router_operator.trial.sidecar import fetch_embedder
from tests.clients.running import CLAUDE_CODE, HERE, NEWER_LIBRARIES, NODE_MODULES, environment
from tests.support.sidecar import PATIENCE_SECONDS

PAGE = (HERE.parents[1] / "docs/guides/frameworks.md").read_text(encoding="utf-8")
SNIPPETS = re.findall(r"^## ([^\n]+)\n.*?^```(\w+)\n(.*?)^```", PAGE, re.M | re.S)
# What the page leaves to the reader's own code.
GIVEN_IN_PYTHON = '''
def find_order(id: str) -> str:
    """Finds an order."""

tools, question = [find_order], "Where is order 7?"
declarations = [{"type": "function", "function": {"name": "find_order", "parameters": {}}}]
'''
GIVEN_IN_JS = """
import { z } from "zod";
const tools = { find_order: { inputSchema: z.object({ id: z.string() }) } };
const question = "Where is order 7?";
"""


def recorded(script, providers, folder):
    """Runs a shell script with `smart-router` and `claude` on its path."""
    fetch_embedder(print)
    programs = {
        "smart-router": [sys.executable, "-P", "-m", "smart_router_operator"],
        "claude": ["node", str(CLAUDE_CODE)],
        "python": ["env", f"PYTHONPATH={NEWER_LIBRARIES}", sys.executable],
    }
    for name, argv in programs.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n')
        (folder / name).chmod(0o755)
    env = environment(providers, folder)
    done = subprocess.run(
        ["sh", "-ec", script],
        env=env | {"PATH": f"{folder}:{env['PATH']}"},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    return read_history([folder / "smart-router-try"])


def test_each_snippet_names_its_session_and_its_agent(providers, tmp_path):
    programs = {"python": GIVEN_IN_PYTHON, "js": GIVEN_IN_JS}
    titles = []
    for title, language, code in (each for each in SNIPPETS if each[1] in programs):
        declare = "const " if language == "js" else ""
        programs[language] += f'{declare}conversation = "{title}"\n{code}'
        titles.append(title)
    (tmp_path / "agent.py").write_text(programs["python"])
    (tmp_path / "agent.mjs").write_text(programs["js"])
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)

    script = "smart-router try openai anthropic -- sh -ec 'python agent.py; node agent.mjs'"
    sessions = recorded(script, providers, tmp_path)

    assert len(titles) == 5
    assert sorted((each.id, each.agent) for each in sessions) == [
        (title, "helpdesk") for title in sorted(titles)
    ]


def test_claude_code_names_its_own(providers, tmp_path):
    (script,) = [code for title, _, code in SNIPPETS if title == "Claude Code"]
    (session,) = recorded(script, providers, tmp_path)
    sent = providers.heard[-1].headers["x-claude-code-session-id"]
    assert (session.id, session.agent) == (sent, "claude-code")
