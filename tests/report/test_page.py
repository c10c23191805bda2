"""The report in a real browser."""

import re

import pytest

from smart_router.protocol import CacheLoss, Tool
from tests.rehearsal.habits import Habits, rehearsed
from tests.report.browser import chromium
from tests.report.recording import report, session, tried
from tests.support import shop

MARKUP = '</summary><img src="x" onerror="document.title=1"><script>alert(1)</script>{{ 7*7 }}'
LONG = "long_" * 60
# The colours of each piece of text, and of what lies behind it.
COLOURS = """() => [...document.querySelectorAll("body *")]
  .filter(each => [...each.childNodes].some(node => node.nodeType == 3 && node.data.trim()))
  .map(each => {
    let behind = each;
    while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)")
      behind = behind.parentElement;
    return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
  })"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """With every section, and with markup wherever a user's text can stand."""
    records = [each.rehearsals for each in rehearsed(Habits(), 60, seed=0)]
    usual = {"model": "gpt-5.4", "lost": [CacheLoss.INSTRUCTION_CHANGED]}
    sessions = [session(n, rehearsals=own, **usual) for n, own in enumerate(records)]
    odd = session(100, MARKUP, id=MARKUP, **usual)
    odd.turns[0] = odd.turns[0].model_copy(update={"user": MARKUP})
    tools = [*shop.tools(), *(Tool(name=name, description="x" * 2000) for name in (MARKUP, LONG))]
    folder = tried(tmp_path_factory.mktemp("page"), [*sessions, odd], tools)
    return folder / "page.html", report(folder)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, written):
    with browser.new_page(bypass_csp=True) as page:  # so that the policy hides no fault
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(written[0].as_uri())
        yield page
        assert requests == [written[0].as_uri()]


def open_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


def test_it_leads_with_the_decision_and_says_what_is_simulated(page, written):
    decision, cards = written[1]["decision"], page.locator(".card").all_inner_texts()
    lead = page.locator("#decision")

    assert page.locator("h1").inner_text() == decision["headline"]
    assert decision["nextStep"] in lead.inner_text()
    assert ["simulated" in card for card in cards] == [True] * 3
    assert "an assumed 10,000 sessions a day" in cards[2]
    assert lead.bounding_box()["y"] + lead.bounding_box()["height"] < page.viewport_size["height"]
    assert "Mending the cache would save" in lead.inner_text()
    assert "measured" in page.locator("h2", has_text="rehearsals").inner_text()


def test_users_text_stays_text(page):
    open_everything(page)
    assert page.locator("img, script").count() == 0
    assert page.locator(".opening").first.inner_text() == MARKUP
    assert page.locator("#tools th", has_text=MARKUP).count() == 1


def test_the_bars_are_drawn_to_scale(page, written):
    bars = page.locator("#bill svg .bar rect").evaluate_all(
        "all => all.map(it => [it.getBoundingClientRect().width, getComputedStyle(it).fill])"
    )
    parts = written[1]["estimate"]["bill"].values()
    usd = [part[kind] for part in parts for kind in ("uncachedUsd", "cachedUsd")]
    widths, fills = zip(*bars, strict=True)

    assert [w / sum(widths) for w in widths] == pytest.approx([u / sum(usd) for u in usd], abs=0.01)
    assert len(set(fills) - {"none"}) == 2


def test_a_keyboard_reaches_every_section_and_opens_a_story(page):
    for link in page.locator("nav a").all():
        page.keyboard.press("Tab")
        assert link.evaluate("it => it.matches(':focus-visible')")
        assert page.locator(link.get_attribute("href")).count() == 1
    for key in ("Shift+Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "Would have lacked" in page.locator(".story[open] .steps").inner_text()


def test_nothing_runs_off_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    open_everything(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def luminance(colour):
    channels = [int(each) / 255 for each in re.findall(r"\d+", colour)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks_for(page, scheme):
    page.emulate_media(color_scheme=scheme)
    for text, behind in {tuple(map(luminance, pair)) for pair in page.evaluate(COLOURS)}:
        assert (text > behind) == (scheme == "dark")
        assert (max(text, behind) + 0.05) / (min(text, behind) + 0.05) >= 4.5
