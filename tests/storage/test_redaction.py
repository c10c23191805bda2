"""Every secret here is made up."""

import re

import pytest

from smart_router.errors import InputError
from smart_router.limits import MOST_RECORDED_CHARACTERS
from smart_router.protocol import Call, Session, Turn
from smart_router.storage.redaction import (
    KEPT_CHARACTERS,
    SlowPatternError,
    compile_pattern,
    redacted,
    without_secrets,
)

EMAILS = [
    *("ann@example.com", "Ann.O'Neil+shop@mail.example.co.uk", "zoë@bücher.example"),
    *("ann @ example.com", "ann [at] example [dot] com", "ann(at)example.com", "ann@corp"),
    *("ann dot lee at example dot com", "ann＠example.com", "ann%40example.com"),
]
NUMBERS = [
    *("4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1112", "3782 822463 10005"),
    *("4111.1111.1111.1111", "4111\u00a01111\u00a01111\u00a01111", "4111 - 1111 - 1111 - 1111"),
    *("4111\n1111\n1111\n1111", "４１１１　１１１１　１１１１　１１１１", "4111–1111–1111–1111"),
    *("+1 (415) 555-0132", "(415) 555-0132", "415.555.0132", "4155550132", "555-0132"),
    *("+44 (0)20 7946 0958", "06 39 98 12 34", "030/23125 123", "+14155550132", "20 12 34 56"),
]
KEYS = [
    *("sk-proj-abcdefghijklmnop", "sk-ant-api03-aaaa_bbbb-cccc", "ghp_" + "a" * 36),
    *("AKIA" + "X" * 16, "AIza" + "b" * 35, "xoxb-" + "c" * 20, "sk_live_" + "d" * 24),
    *("eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln", "9f86d081884c7d659a2feaa0c55ad015"),
    "qRx7LmPWd/K2vTzHNb+uYe4GsJcAoFi8XwDk1MnB",
    "-----BEGIN RSA PRIVATE KEY-----\nabc\ndef\n-----END RSA PRIVATE KEY-----",
]
MARKED = [
    (secret, mark)
    for mark, secrets in {"[email]": EMAILS, "[number]": NUMBERS, "[key]": KEYS}.items()
    for secret in secrets
]


@pytest.mark.parametrize(("secret", "mark"), MARKED)
def test_a_secret_goes_and_the_words_around_it_stay(secret, mark):
    assert without_secrets(f"Use {secret}, please.") == f"Use {mark}, please."
    assert without_secrets(f"It is:{secret}.") == f"It is:{mark}."


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        *(("My password is {} now", "hunter2!"), ("PASSWORD: {}", "swordfish")),
        *(('{{"api_key": {}}}', '"two words"'), ("export MY_TOKEN={}", "abcdef")),
        *(("Authorization: Bearer {}", "abc.def123"), ("Authorization: Basic {}", "YTpi")),
        *(("My PIN is {}.", "4417"), ("cvv {}", "123"), ("redis://:{}@[::1]/0", "open")),
    ],
)
def test_whatever_is_called_a_secret_goes(form, secret):
    assert without_secrets(form.format(secret)) == form.format("[key]")


@pytest.mark.parametrize(
    "text",
    [
        "Cancel order #W2378156, or order 12345678, for $1,299.00 at 10:30.",
        "Book from 2026-12-30 14:00 to 02/01/2027, or 30.12.2026 - 02.01.2027 (2026-2027).",
        "My password is wrong. The token expired, so reset my password, please.",
        "Call get_s3_bucket_lifecycle_configuration or describeEc2InstanceAttribute.",
        "Look at example.com/docs/getting-started/v2 and ask @ann about the risk-assessment-plan.",
        "注文をキャンセルしてください",
    ],
)
def test_ordinary_words_stay(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize("secret", [EMAILS[1], NUMBERS[1], KEYS[-3], "EMP-123456"])
def test_no_cut_leaves_part_of_a_secret(secret):
    own = [re.compile(r"EMP-\d{6}")]
    for limit in (KEPT_CHARACTERS, MOST_RECORDED_CHARACTERS):
        for before_the_cut in range(1, len(secret), 3):
            text = f"{'~' * (limit - before_the_cut)}{secret} and more"
            kept = without_secrets(text[:MOST_RECORDED_CHARACTERS], own)
            assert kept.strip("~") in ("", "[email]", "[number]", "[key]", "[redacted]")


def test_a_users_pattern_reads_the_original_and_an_empty_match_is_none():
    own = [re.compile(r"(?i)call \S+ about \w+"), re.compile("z*")]
    assert without_secrets("So call ann@example.com about Bob.", own) == "So [redacted]."


def test_a_bad_pattern_is_refused_and_a_slow_one_is_stopped():
    with pytest.raises(InputError, match="not a regular expression: missing \\)"):
        compile_pattern("(Bob")
    with pytest.raises(SlowPatternError):
        without_secrets("a" * 100 + "!", [compile_pattern("(a+)+$")])


@pytest.mark.parametrize(
    ("text", "root", "kept"),
    [
        ("none", None, ["", ""]),
        ("opening", None, ["one", ""]),
        ("opening", "parent", ["", ""]),
        ("turns", "parent", ["one", "two"]),
    ],
)
def test_only_the_allowed_messages_are_kept_and_no_argument(text, root, kept):
    calls = [Call(name="a", args={"b": "private"}, cached=True)]
    turns = [Turn(user=words, calls=calls, handed=["a"]) for words in ("one", "two")]
    bare = [Call(name="a", cached=True)]
    assert redacted(Session(id="s", root=root, turns=turns), text).turns == [
        Turn(user=words, calls=bare, handed=["a"]) for words in kept
    ]


@pytest.mark.parametrize(
    ("session", "kept"),
    [("3f2b8c1e-aaaa-4bcd-beef-0123456789ab", ""), ("4857885913439920384", ""), ("1", "ann")],
)
def test_an_owner_is_kept_only_where_other_users_may_have_the_same_id(session, kept):
    assert redacted(Session(id=session, owner="ann", turns=[]), "none").owner == kept
