import pytest

from smart_router.routing.catalog.keywords import KeywordIndex
from smart_router.routing.reading.mentions import NameFinder
from smart_router.routing.reading.message import read
from smart_router.routing.reading.text import asks_for_something, clauses, shorten, terms, words


@pytest.mark.parametrize("name", ["get_http_status", "getHTTPStatus", "get-http.status"])
def test_identifiers_come_apart(name):
    assert words(name) == ["get", "http", "status"]


@pytest.mark.parametrize(
    "forms",
    ["invoice invoices", "order ordered orders ordering", "ship shipped", "id ids", "copy copied"],
)
def test_forms_of_a_word_share_a_stem(forms):
    assert len(set(terms(forms))) == 1


def test_words_that_only_look_alike_keep_their_own_stems():
    assert len(set(terms("new news port portion"))) == 4


def test_each_request_is_a_clause():
    message = "Book a table for two, and then call me a taxi. What is the weather like?"
    assert clauses(message) == [
        "Book a table for two",
        "and then call me a taxi.",
        "What is the weather like?",
    ]


def test_a_fragment_stays_with_its_neighbour():
    assert clauses("Hello. Where is my parcel now?") == ["Hello. Where is my parcel now?"]


def test_many_sentences_make_few_clauses_and_lose_no_word():
    message = " ".join(f"This is sentence number {n}." for n in range(30))
    assert len(clauses(message)) <= 8
    assert " ".join(clauses(message)) == message


def test_a_long_message_keeps_both_ends():
    short = shorten("refund " + "log line " * 100_000 + "urgently")
    assert short.startswith("refund")
    assert short.endswith("urgently")
    assert len(short) < 2000


@pytest.mark.parametrize("message", ["", "  ", "👋", "Hi!", "Hello, can you help me?", "12345"])
def test_small_talk_asks_for_nothing(message):
    assert not asks_for_something(message)
    assert asks_for_something(f"{message} refund")


def test_a_rare_word_outweighs_a_common_one():
    index = KeywordIndex(["list orders", "list invoices", "list coupons", "cancel a parcel"])
    (scores,) = index.scores(["list the parcel"])
    assert scores.argmax() == 3
    assert not index.scores(["nothing known"]).any()


def test_a_log_is_read_once_for_each_kind_of_line():
    log = "\n".join(f"12:00:{n} ERROR job a{n}f failed after {n} tries" for n in range(5000))
    passages, unread, _ = read(f"{log}\nPlease refund order 12.\n{log}")
    assert passages == ["12:00:0 ERROR job a0f failed after 0 tries", "Please refund order 12."]
    assert unread == []


@pytest.mark.parametrize("separator", ["\n", " "], ids=["lines", "one-line"])
def test_a_request_in_a_short_log_is_a_passage_of_its_own(separator):
    log = separator.join(f"2026-03-01T10:0{n}:11Z job {n} failed." for n in range(8))
    reading = read(separator.join([log, "refund order 12", log]))
    assert reading.pasted
    assert "refund order 12" in reading.passages


def test_what_is_too_much_to_embed_is_reported_and_requests_come_first():
    lines = [f"{a}{b}{c} handler started" for a in "abcdef" for b in "abcdef" for c in "abcdef"]
    passages, unread, _ = read("\n".join([*lines[:99], "Could you refund my order?", *lines[99:]]))
    assert "Could you refund my order?" in passages
    assert len(passages) <= 16
    assert len(passages) + len(unread) == len(lines) + 1


@pytest.mark.parametrize("message", ["7" * 5000, " " * 5000, "x" * 5000, "字" * 5000])
def test_a_long_message_without_words_still_has_a_short_passage(message):
    passages = read(message).passages
    assert 0 < len(passages) <= 2
    assert all(len(passage) <= 300 for passage in passages)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        ("Use jira_add_watcher to add Tom.", ["jira_add_watcher"]),
        ("call tools.JIRA_ADD_WATCHER(x)", ["jira_add_watcher"]),
        ("用jira_add_watcher添加", ["jira_add_watcher"]),
        ("try jira_add_watchers", []),
        ("API-get-user, then getWeather", ["API-get-user", "getWeather"]),
        ("API-get-users", []),
        ("search my mail", []),
        ("use search", ["search"]),
        ("the `search` one", ["search"]),
        ("the search tool", ["search"]),
        ("grep the log", ["grep"]),
        ("请用天气查询", ["天气查询"]),
    ],
)
def test_which_tools_a_message_names(message, named):
    names = ["jira_add_watcher", "API-get-user", "getWeather", "search", "grep", "天气查询"]
    finder = NameFinder(names, is_distinctive=lambda word: word == "grep")
    assert sorted(finder.named_in(message)) == named
