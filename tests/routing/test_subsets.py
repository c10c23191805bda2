"""Lists that differ by user."""

from dataclasses import replace

import numpy as np
import pytest

from smart_router.inference import indexer
from smart_router.inference.embedder import embed_messages
from smart_router.protocol import Tool
from smart_router.providers.pricing import Price
from smart_router.routing.catalog.index import IndexedCatalog
from smart_router.routing.outcome import Conditions
from tests.support import routers, shop

TOOLS = shop.tools()
CANCEL = "please cancel my subscription"
NO_CACHE = Conditions(price=Price(cached_ratio=1))  # so that any shorter menu pays


@pytest.fixture
def built(monkeypatch):
    """The sizes of the catalogues that were indexed from scratch."""
    sizes = []

    def counting(tools, vectors):
        sizes.append(len(tools))
        return IndexedCatalog(tools, vectors)

    monkeypatch.setattr(indexer, "IndexedCatalog", counting)
    return sizes


@pytest.mark.parametrize("trained", [True, False], ids=["trained", "day-zero"])
def test_a_subset_of_known_tools_is_not_indexed_again_and_offers_only_its_own(built, trained):
    engine = routers.engine(routers.trained() if trained else None)
    engine.index(TOOLS)
    own = [tool for tool in shop.tools()[::-1] if tool.name != "update_subscription"]
    index = engine.index(own)
    can_ask = replace(NO_CACHE, recovery=True)
    menu = engine.decide(index, f"{CANCEL} with update_subscription", can_ask).menu
    assert built == [len(TOOLS)]
    assert index.tools == own
    assert {"find_subscription", "cancel_subscription"} <= set(menu) < {t.name for t in own}


def test_lists_that_only_overlap_add_up_to_one_index(built):
    engine = routers.engine()
    for tools in (TOOLS[:30], TOOLS[20:], TOOLS[::2], TOOLS[10:40]):
        engine.index(tools)
    assert built == [30, 48]


def test_a_very_large_index_is_shared_while_in_use_and_then_freed(built, monkeypatch):
    monkeypatch.setattr(indexer, "_ROUTER_BYTES", 1000)
    engine = routers.engine()
    in_use = engine.index(TOOLS)
    engine.index(TOOLS[:30])
    del in_use
    engine.index(TOOLS[:20])
    assert built == [48, 20]


def test_a_changed_declaration_is_indexed_as_it_now_stands():
    engine = routers.engine()
    engine.index(TOOLS)
    changed = Tool(name="restore_review", description="Get a city's weather forecast.")
    index = engine.index([changed if tool.name == changed.name else tool for tool in TOOLS])
    assert engine.search(index, "will it rain in Oslo")[0] == "restore_review"


def test_each_agent_has_known_tools_of_its_own(built):
    engine = routers.engine()
    engine.index(TOOLS[:24], "billing")
    engine.index(TOOLS[24:], "returns")
    assert built == [24, 24]


def test_a_view_gives_the_columns_of_the_whole():
    whole = routers.engine().index(TOOLS).router.catalog
    positions = np.array([40, 19, 18, 2])
    part = whole.subset(positions)
    (message,) = embed_messages(routers.embedder(), [CANCEL])
    chances = whole.mask(["cancel_subscription"])[None].astype(np.float32)
    for read in (lambda c: c.similarity(message.vectors), lambda c: c.keywords.scores([CANCEL])):
        np.testing.assert_array_equal(read(part), read(whole)[:, positions])
    assert part.named(part.upstream(chances[:, positions])[0] > 0) == ["find_subscription"]
