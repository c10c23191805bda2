"""What a store may hold of users' words. In doubt, a piece of text goes."""

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from smart_router.errors import InputError
from smart_router.limits import MOST_RECORDED_CHARACTERS
from smart_router.protocol import Call, HistoryText, Session
from smart_router.session.key import has_unique_id

# A front end's cut may leave half a secret, which no pattern knows. So we keep less than it sends.
KEPT_CHARACTERS = MOST_RECORDED_CHARACTERS - 500
_PATTERN_SECONDS = 0.1  # of processor time, for all of the user's patterns on one message

_Span = tuple[int, int, str]  # where it starts and ends, and what takes its place

_SPELLED_DOT = r"(?:\s?[(\[{]\s?dot\s?[)\]}]\s?|\sdot\s)"
_DOT = rf"(?:[.．。]|{_SPELLED_DOT})"
_LABEL = r"[\w-]{1,63}"
_EMAIL = re.compile(
    rf"""(?<![\w.%+'-]) [\w.%+'-]+ (?:{_SPELLED_DOT}{_LABEL}){{0,3}}
    (?: (?:\s?[@＠]\s?|\s?[(\[{{]\s?at\s?[)\]}}]\s?) {_LABEL} (?:{_DOT}{_LABEL})+
      | \sat\s {_LABEL} (?:{_SPELLED_DOT}{_LABEL})+
      | \sat\s (?:gmail|outlook|hotmail|yahoo|icloud)\.[a-z.]+
      | (?:@|%40) {_LABEL} (?:\.{_LABEL})* )""",
    re.VERBOSE | re.IGNORECASE,
)

_PREFIXED_KEY = re.compile(
    r"""-----BEGIN[A-Z\ ]{0,30}PRIVATE\ KEY.*?(?:-----END[A-Z\ ]{0,40}-----|\Z)
    | (?<![A-Za-z0-9]) (?: (?:sk-|[spr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-
        |hf_|npm_|gsk_|xai-|pypi-|whsec_|AIza|ya29\.|SG\.|eyJ) [\w.+/=-]{11,}[\w+/=-]
      | A[KS]IA[A-Z0-9]{16} )""",
    re.VERBOSE | re.DOTALL,
)
_SECRETS_NAME = r"(?:pass(?:word|wd|code|phrase)|pwd|secret|token|(?:api|access|secret)[ _-]?key)"
_NAMED_KEY = re.compile(
    rf"""{_SECRETS_NAME} ["']? (?:\s+is)? \s*[:=]\s* ("[^"\n]{{1,200}}"|'[^'\n]{{1,200}}'|\S+)
    # "My password is wrong" gives nothing away, so here the value must not be a plain word.
    | (?:{_SECRETS_NAME}|bearer) \s+ (?:is\s+)? (?![a-z'’-]{{1,15}}[.,;:!?)]*(?:\s|\Z)) (\S{{4,}})
    | authorization:\s*basic\s+ (\S+)
    | \b(?:pin|cvv|cvc) (?:\s(?:code|number))? (?:\s+is)? [\s:=]+ (\d{{3,8}})
    | ://[^\s/:@]*: ([^\s/@]+) @""",
    re.VERBOSE | re.IGNORECASE,
)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/_=-]{20,}")
# A name such as `describeEc2Instances` has few of these, and a random key has many.
_ODD_STEP = re.compile(r"(?=\d[A-Za-z]|[A-Za-z]\d|[A-Z]{2}[a-z]|[a-z][A-Z]{2})")
_ODD_STEPS_IN_A_KEY = 4

_BETWEEN_DIGITS = r"[\s.()/\-\u200b\u2010-\u2015\u2212．（）－ー]"
_NUMBER = re.compile(rf"[+＋(]{{0,2}}\d(?:{_BETWEEN_DIGITS}{{0,3}}\d)+")
_DIGITS_IN_A_PHONE_NUMBER = 9  # a card has more
_SHORT_PHONE_NUMBER = re.compile(r"[+＋(].{8,}|\d{3,4}[ .-]\d{4}|\d\d(?:[ .-]\d\d){3}")
_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(
    rf"""(?<![\d.+/-]) (?: {_YEAR}[./-][01]?\d[./-][0-3]?\d | [0-3]?\d[./-][0-3]?\d[./-]{_YEAR}
      | {_YEAR}-{_YEAR} ) (?![./-]?\d)""",
    re.VERBOSE,
)


class SlowPatternError(InputError):
    pass


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The error never repeats the pattern, which may spell out what it is to hide."""
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"a pattern to redact is not a regular expression: {cause}") from error


def redacted(
    session: Session, text: HistoryText, patterns: Sequence[re.Pattern[str]] = ()
) -> Session:
    """No argument, and only the messages that are allowed, less the secrets in them."""
    # What opens a sub-agent's session is the arguments of a call, and not a user's message.
    worded = {"none": 0, "opening": 0 if session.root else 1, "turns": len(session.turns)}[text]
    turns = [
        turn.model_copy(
            update={
                "user": without_secrets(turn.user, patterns) if position < worded else "",
                "calls": [Call(name=call.name, cached=call.cached) for call in turn.calls],
            }
        )
        for position, turn in enumerate(session.turns)
    ]
    owner = "" if has_unique_id(session) else session.owner  # `push` has no key to hash it with
    return session.model_copy(update={"turns": turns, "owner": owner})


def without_secrets(text: str, patterns: Sequence[re.Pattern[str]] = ()) -> str:
    """Every pattern reads the original, so that one's match cannot spoil another's."""
    text = text[:MOST_RECORDED_CHARACTERS]
    spans = [*_keys(text), *_spans(_EMAIL, text, "[email]"), *_numbers(text)]
    if patterns:
        with _limited_time():
            spans += [span for each in patterns for span in _spans(each, text, "[redacted]")]
    pieces, done = [], 0
    for start, end, mark in sorted(spans, key=lambda span: (span[0], -span[1])):
        if done <= start < KEPT_CHARACTERS:
            pieces += [text[done:start], mark]
        if start < KEPT_CHARACTERS:
            done = max(done, end)
    return "".join(pieces) + text[done:KEPT_CHARACTERS]


def _spans(pattern: re.Pattern[str], text: str, mark: str) -> Iterator[_Span]:
    return ((*found.span(), mark) for found in pattern.finditer(text) if found[0])


def _keys(text: str) -> Iterator[_Span]:
    yield from _spans(_PREFIXED_KEY, text, "[key]")
    for found in _NAMED_KEY.finditer(text):
        yield *found.span(found.lastindex or 0), "[key]"
    for found in _LONG_WORD.finditer(text):
        if len(_ODD_STEP.findall(found[0])) >= _ODD_STEPS_IN_A_KEY:
            yield *found.span(), "[key]"


def _numbers(text: str) -> Iterator[_Span]:
    """No checksum is asked for, since a card's number with one slip is nearly as private."""
    undated = _DATE.sub(lambda date: "x" * len(date[0]), text)
    for found in _NUMBER.finditer(undated):
        is_long = sum(map(str.isdecimal, found[0])) >= _DIGITS_IN_A_PHONE_NUMBER
        if is_long or _SHORT_PHONE_NUMBER.fullmatch(found[0]):
            yield *found.span(), "[number]"


@contextmanager
def _limited_time() -> Iterator[None]:
    """Only a signal can interrupt `re`, so this must run on the main thread."""

    def give_up(*_: object) -> NoReturn:
        raise SlowPatternError(f"a pattern to redact took over {_PATTERN_SECONDS} s on one message")

    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATTERN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
