"""The manual's links resolve, its commands exist, and its start stays short."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest
import typer
from markdown_it import MarkdownIt

from smart_router_operator.cli.main import build_app

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
FOLDERS = ("charts", "crds", "docs", "operator", "sidecar", "tests")
NESTED = (page for name in FOLDERS for page in (ROOT / name).rglob("*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *(page for page in NESTED if "node_modules" not in page.parts)])
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def relative_links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (each.attrGet("href") or each.attrGet("src") for each in inline)
    return [unquote(target) for target in targets if target and not re.match(r"\w+:", target)]


def anchors(page):
    """As GitHub makes them, which numbers a heading that is repeated."""
    slugs = []
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slugs.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    repeats = [slugs[:place].count(slug) for place, slug in enumerate(slugs)]
    return {f"{slug}-{n}" if n else slug for slug, n in zip(slugs, repeats, strict=True)}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if anchor and target.is_dir():
        target /= "README.md"
    return target.exists() and (not anchor or anchor in anchors(target))


@every_page
def test_every_relative_link_and_anchor_resolves(page):
    assert [link for link in relative_links(page) if not resolves(page, link)] == []


def test_the_index_links_to_every_page():
    index = DOCS / "README.md"
    linked = {(DOCS / link.partition("#")[0]).resolve() for link in relative_links(index)}
    assert {page.resolve() for page in DOCS.rglob("*.md") if page != index} - linked == set()


@cache
def flags_by_command():
    return {
        name: {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
        for name, command in typer.main.get_command(build_app()).commands.items()
    }


@every_page
def test_every_command_and_flag_in_an_example_exists(page):
    code = "".join(token.content for token in tokens(page) if token.type == "fence")
    lines = code.replace("\\\n", " ")
    for command, rest in re.findall(r"^(?:\$ )?smart-router ([a-z][\w-]*)(.*)", lines, re.M):
        assert set(re.findall(r" (--[\w-]+)", rest)) <= flags_by_command()[command], command + rest


def test_the_start_and_the_guides_stay_under_6000_words():
    pages = [DOCS / "getting-started.md", *DOCS.glob("guides/*.md")]
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) < 6000
