"""Follows the pages of the first hour, in a project that holds the example agent."""

import gzip
import re
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.cli import run

ROOT = Path(__file__).parents[2]
AGENT = "from smart_router_operator.demo.support.agent import root_agent\n"
CATALOG = "smart-router-try/tools.json"
GETTING_STARTED = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
# The other commands need a cluster or a model. The tests of `try` are in tests/clients.
LOCAL = re.compile(r"smart-router (qualify|report --history|init|doctor --app) ")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def first_block(page, language):
    return next(text for kind, text in blocks(page) if kind == language)


def follow(line):
    words, _, destination = line.partition(" > ")
    result = run(*shlex.split(words, comments=True)[1:])
    assert result.code == 0, f"{line}\n{result.out}{result.err}"
    if "--json" in words:
        assert result.json
    if destination:
        Path(destination.split()[0]).write_text(result.out, encoding="utf-8")


@pytest.mark.parametrize("path", ["docs/getting-started.md", "docs/skill/SKILL.md"])
def test_the_commands_run_and_write_what_the_page_shows(project, example, path):
    page = (ROOT / path).read_text(encoding="utf-8")
    project("my_agent/agent.py", AGENT + first_block(page, "python"))
    project("history.jsonl", gzip.decompress((example / "history.jsonl.gz").read_bytes()).decode())
    Path("smart-router-try").mkdir()
    follow(f"smart-router qualify --app my_agent.agent:root_agent --write-catalog {CATALOG}")

    shell = "".join(text for language, text in blocks(page) if language == "sh")
    lines = list(filter(LOCAL.match, shell.splitlines()))
    assert len(lines) >= 3
    for line in lines:
        follow(line)
    *_, holdout = yaml.safe_load_all(Path("smart-router.yaml").read_text(encoding="utf-8"))
    assert holdout["spec"] == yaml.safe_load(first_block(GETTING_STARTED, "yaml"))["spec"]
