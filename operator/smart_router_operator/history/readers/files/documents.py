"""The JSON documents in a file: one on each line, or any number spread over lines.

A file is never held whole. An export is often one document of a gigabyte, such as
`{"data": [...]}`. A document that large is handed out in slices of the same shape,
`{"data": [one item]}`, so a reader need not know how large it was.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from smart_router.errors import InputError
from smart_router.limits import MAX_HISTORY_LINE_BYTES, MIB
from smart_router_operator.history.readers.fields import Json, cleaned

MAX_RECORD_BYTES = 128 * MIB  # of one that is spread over lines

# The keys under which exports list their records. Only these are sliced.
_LISTS = frozenset(
    {
        *("data", "sessions", "runs", "child_runs", "traces", "trace", "observations", "spans"),
        *("resourceSpans", "resource_spans", "batches", "scopeSpans", "scope_spans"),
        *("instrumentationLibrarySpans", "eval_cases", "evalCases", "eval_case_results"),
        *("result", "tools", "functions", "functionDeclarations", "function_declarations"),
    }
)
_FILLED = re.compile(r"[^\s\ufeff]")  # files joined with `cat` keep their byte-order marks
_WHOLE_LINE = re.compile(r"\s*\n\ufeff?{[^\n]*}[^\S\n]*(\n|$)")
_DECODER = json.JSONDecoder()
_LONGEST_TOKEN = 16
_TOO_LARGE = object()


class Documents:
    """Yields each document, or slice of one, with the line that it starts on."""

    def __init__(
        self,
        file: IO[bytes],
        label: str,
        limit: int = MAX_HISTORY_LINE_BYTES,
        shortcut: Callable[[str], Any] = lambda line: None,
    ) -> None:
        """What `shortcut` makes of a line, if anything, is yielded in place of its JSON."""
        self._file, self._label, self._limit, self._shortcut = file, label, limit, shortcut
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._text, self._at, self._line, self._ended = "", 0, 1, False

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        while self._next_character():
            line, end = self._line, self._text.find("\n", self._at)
            if end < 0 and self._ended:
                end = len(self._text)
            if end > 0 and (made := self._by_shortcut(end)):
                self._advance(end)
                yield line, made
                continue
            try:
                yield from self._slices()
            except RecursionError as error:
                raise InputError(f"{self._label}:{line}: the JSON is too deep") from error

    def _by_shortcut(self, end: int) -> Any:
        try:
            return self._shortcut(self._text[self._at : end])
        except InputError as error:
            raise InputError(f"{self._label}:{self._line}: {error}") from error

    def _slices(self) -> Iterator[tuple[int, Any]]:
        first, line = self._next_character(), self._line
        if (value := self._value(self._limit)) is not _TOO_LARGE:
            yield line, value
        elif first == "[":
            for _ in self._members("]"):
                for line, item in self._slices():
                    if isinstance(item, dict) and "role" in item:  # one conversation
                        raise self._too_long()
                    yield line, [item]
        elif first == "{":
            yield from self._object_slices()
        else:
            yield line, self._record()

    def _object_slices(self) -> Iterator[tuple[int, Json]]:
        """Each slice has the members that stood before its list. The last has all of them."""
        line, members, is_wrapper = self._line, Json(), False
        for _ in self._members("}"):
            key = str(self._record())
            self._expect(":")
            if key in _LISTS and self._next_character() in ("[", "{"):
                is_wrapper = is_wrapper or self._next_character() == "{"
                for start, piece in self._slices():
                    yield start, members | {key: piece}
                members[key] = None if is_wrapper else []
            else:
                members[key] = self._record()
        if not is_wrapper:
            yield line, members

    def _members(self, closing: str) -> Iterator[None]:
        self._advance(self._at + 1)
        if self._next_character() != closing:
            yield
            while self._next_character() == ",":
                self._advance(self._at + 1)
                yield
        self._expect(closing)

    def _expect(self, character: str) -> None:
        if self._next_character() != character:
            raise InputError(f"{self._label}:{self._line}: not JSON: Expecting {character!r}")
        self._advance(self._at + 1)

    def _record(self) -> Any:
        """A value that cannot be sliced."""
        self._next_character()
        value = self._value(self._limit)
        if value is _TOO_LARGE and self._text.find("\n", self._at, self._at + self._limit) < 0:
            raise self._too_long()
        if value is _TOO_LARGE and (value := self._value(MAX_RECORD_BYTES)) is _TOO_LARGE:
            raise InputError(
                f"{self._label}:{self._line}: one record is over {MAX_RECORD_BYTES // MIB} MiB"
            )
        return value

    def _too_long(self) -> InputError:
        return InputError(
            f"{self._label}:{self._line}: the line is over {self._limit // MIB} MiB; "
            "put one record on each line"
        )

    def _value(self, limit: int) -> Any:
        """Reads on until the value is whole, or `limit` characters have not been enough."""
        while True:
            held = len(self._text) - self._at
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_be_cut = self._may_be_cut(error)
                if may_be_cut and held > limit:
                    return _TOO_LARGE
                if self._ended or not may_be_cut:
                    raise self._not_json(error) from error
            except ValueError as error:
                raise InputError(f"{self._label}:{self._line}: a number is too large") from error
            else:
                if self._ended or end + _LONGEST_TOKEN < len(self._text):  # a number may go on
                    value = cleaned(value, self._text[self._at : end])
                    self._advance(end)
                    return value
            self._read(max(min(3 * held, limit + 1 - held), MIB))

    def _may_be_cut(self, error: json.JSONDecodeError) -> bool:
        endless = error.pos == self._at and self._text.find("\n", self._at) < 0
        near_the_end = error.pos + _LONGEST_TOKEN >= len(self._text)
        return endless or near_the_end or error.msg.startswith("Unterminated")

    def _not_json(self, error: json.JSONDecodeError) -> InputError:
        """In JSON Lines a broken line is reported as such, though the parser ran into the next."""
        text = self._text[self._at :].rstrip()
        first, _, _ = text.partition("\n")
        if first.startswith("{") and _WHOLE_LINE.match(text, len(first)):
            text = first.rstrip()
        try:
            _DECODER.raw_decode(text)
        except json.JSONDecodeError as nearer:
            error = nearer
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        return InputError(f"{self._label}:{self._line + error.lineno - 1}: not JSON: {problem}")

    def _next_character(self) -> str:
        """Moves past white space. Empty at the end of the file."""
        while not (found := _FILLED.search(self._text, self._at)):
            self._advance(len(self._text))
            if self._ended:
                return ""
            self._read(MIB)
        self._advance(found.start())
        return found[0]

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read(self, size: int) -> None:
        data = self._file.read(size)
        self._text, self._at, self._ended = self._text[self._at :], 0, len(data) < size
        try:
            self._text += self._decode(data, self._ended)
        except UnicodeDecodeError as error:
            line = self._line + self._text.count("\n") + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{self._label}:{line}: not UTF-8 text; save the file as UTF-8"
            ) from error
