"""The JSON documents in a file: one on each line, or any number spread over lines.

A file is never held whole. An export is often one document of a gigabyte, such as
`{"data": [...]}`. A document that large is handed out in slices of the same shape, each with a part
of the list, so a reader need not know how large it was.
"""

import io
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any, TextIO

import ijson

from smart_router.errors import InputError
from smart_router.limits import MAX_HISTORY_LINE_BYTES, MIB
from smart_router_operator.history.readers.fields import at, cleaned
from smart_router_operator.history.readers.files.locations import OpenFile, unpacking

MAX_RECORD_BYTES = 128 * MIB
SLICE_BYTES = 2 * MIB
_CHUNK_BYTES = 64 * 1024

# The paths, in ijson's notation, at which exports list their records. Only these are sliced.
_LIST_OF_RECORDS = re.compile(
    r"((item|data|sessions|(child_)?runs|traces?|observations|batches|\w*[sS]pans|resourceLogs"
    r"|scopeLogs|logRecords|eval_?[cC]ases|eval_case_results|result|tools)(\.|$))*"
)
_FILLED = re.compile(r"[^\s\ufeff]")  # files joined with `cat` keep their byte-order marks
_ONLY_JSON = "Export the data as JSON or JSON Lines, in UTF-8, plain or gzipped"
# Rows that came through pandas have NaN where a value is missing.
_JSON = json.JSONDecoder(parse_constant=lambda word: None if word == "NaN" else float(word))

Documents = Iterator[tuple[int, Any]]  # each with the line that it starts on


def documents(
    file: OpenFile,
    read_line: Callable[[str], Any] = lambda line: None,
    read_other: Callable[[str], list[Any] | None] = lambda text: None,
    most_held: int = MAX_HISTORY_LINE_BYTES,
) -> Documents:
    """`read_line` may have a quicker way with a line. `read_other` gets text that is not JSON."""
    try:
        with unpacking(file.name), io.TextIOWrapper(file.stream, encoding="utf-8-sig") as text:
            number = 0
            while line := text.readline(most_held):
                number += 1
                file.report_progress()
                with at(f"{file.name}:{number}"):
                    value = read_line(line) or _whole_line(line)
                if value is not None:
                    yield number, value
                elif _FILLED.search(line):
                    break
            rest = line + text.read(most_held - len(line))
            with at(f"{file.name}:{number}"):
                if len(rest) < most_held:
                    yield from _held(rest, number, read_other)
                else:
                    yield from ((number, each) for each in _slices(rest, text, file))
    except UnicodeDecodeError as error:
        raise InputError(f"{file.name}: not UTF-8 text. {_ONLY_JSON}") from error


def _whole_line(line: str) -> Any:
    with suppress(ValueError, RecursionError):
        return cleaned(_JSON.decode(line.lstrip("\ufeff")), line)
    return None


def _held(
    text: str, first_line: int, read_other: Callable[[str], list[Any] | None]
) -> list[tuple[int, Any]]:
    found, line, start, end = [], first_line, 0, 0
    try:
        while filled := _FILLED.search(text, end):
            line, start = line + text.count("\n", start, filled.start()), filled.start()
            value, end = _JSON.raw_decode(text, start)
            if not isinstance(value, dict | list | str):
                raise json.JSONDecodeError("Expecting an object or a list", text, start)
            found.append((line, cleaned(value, text[start:end])))
    except json.JSONDecodeError as error:
        if (others := read_other(text)) is not None:
            return [(first_line, each) for each in others]
        where = f"line {first_line + error.lineno - 1}, column {error.colno}"
        advice = "" if text.lstrip()[:1] in "{[" else f". {_ONLY_JSON}"
        raise InputError(f"not JSON: {error.msg.removesuffix(' at')} at {where}{advice}") from error
    except RecursionError as error:
        raise InputError("the JSON is too deep") from error
    return found


def _slices(head: str, text: TextIO, file: OpenFile) -> Iterator[Any]:
    read = handed_out = 0

    def chunks() -> Iterator[bytes]:
        nonlocal read
        held = (head[start : start + _CHUNK_BYTES] for start in range(0, len(head), _CHUNK_BYTES))
        while chunk := (next(held, "") or text.read(_CHUNK_BYTES)).encode():
            read += len(chunk)
            if read - handed_out > MAX_RECORD_BYTES:
                raise InputError(f"one record is over {MAX_RECORD_BYTES // MIB} MiB")
            file.report_progress()
            yield chunk

    builder = ijson.ObjectBuilder()
    began: dict[str, int] = {}  # by a list's path: how much had been read when its slice began
    try:
        for path, event, value in ijson.parse(ijson.from_iter(chunks()), multiple_values=True):
            builder.event(event, float(value) if type(value) is Decimal else value)
            if event == "start_array":
                began[path] = read
            elif event in ("end_map", "end_array"):
                parent, _, step = path.rpartition(".")
                is_full = step == "item" and read - began.get(parent, read) > SLICE_BYTES
                if not path or (is_full and _LIST_OF_RECORDS.fullmatch(parent)):
                    yield builder.value
                    _drop_finished(builder.value, path)
                    began[parent] = handed_out = read
    except (ijson.JSONError, UnicodeDecodeError) as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f"not JSON, after about {read:,} bytes: {problem}") from error


def _drop_finished(value: Any, path: str) -> None:
    """Empties the list that the path ends in. Each list above it keeps its open last item."""
    for step in path.split(".")[:-1]:
        if isinstance(value, list):
            del value[:-1]
        value = value[-1] if isinstance(value, list) else value[step]
    if path:
        value.clear()
