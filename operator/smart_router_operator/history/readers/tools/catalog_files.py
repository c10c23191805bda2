"""A catalogue's file may be JSON, an OpenAPI document in YAML, or a captured MCP session."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from smart_router.errors import InputError
from smart_router.limits import MAX_REQUEST_BYTES, MIB
from smart_router_operator.history.readers.fields import cleaned, decoded
from smart_router_operator.history.readers.files.documents import Documents
from smart_router_operator.history.readers.files.streams import OpenFile
from smart_router_operator.history.readers.foreign import look_of

_STARTS_AS_JSON = re.compile(rb'(\xef\xbb\xbf)?[\s\[]*(\{|\]|"|$)')
_LINE_OF_NO_JSON = re.compile(rb"^([A-Za-z0-9:*<>]|\[[A-Za-z0-9])", re.MULTILINE)
_START_OF_MESSAGE = re.compile(r'(?=\{\s*"(jsonrpc|id|result|error)")')
_OPENAPI_KEY = re.compile(r"""^["']?(openapi|swagger)["']? *:""", re.MULTILINE)


def catalog_values(file: OpenFile) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the file, with its line."""
    is_capture = b'"jsonrpc"' in file.head and _LINE_OF_NO_JSON.search(file.head)
    if _STARTS_AS_JSON.match(file.head) and not is_capture and not look_of(file.head):
        yield from Documents(file.stream, file.name, MAX_REQUEST_BYTES)
        return
    data = file.stream.read(MAX_REQUEST_BYTES + 1)
    if len(data) > MAX_REQUEST_BYTES:
        raise InputError(f"{file.name}: it is not JSON, and is over {MAX_REQUEST_BYTES // MIB} MiB")
    text = data.decode("utf-8-sig", errors="replace")
    if _OPENAPI_KEY.search(text):
        yield 1, _yaml(data, file.name)
    elif '"jsonrpc"' in text:
        yield from _captured(text, file.name)
    elif look := look_of(file.head):
        raise InputError(f"{file.name}: this looks like {look}")
    else:  # to say where it stops being JSON
        yield from Documents(io.BytesIO(data), file.name)


def _captured(text: str, label: str) -> Iterator[tuple[int, Any]]:
    """The messages among HTTP headers, server-sent events or a server's own log lines."""
    text, end = re.sub(r"^data:", "", text, flags=re.MULTILINE), 0
    while found := _START_OF_MESSAGE.search(text, end):
        line = text.count("\n", 0, found.end()) + 1
        try:
            value, end = json.JSONDecoder().raw_decode(text, found.end())
        except json.JSONDecodeError as error:
            if '"jsonrpc"' in text[found.end() :].partition("\n")[0]:
                raise InputError(f"{label}:{line}: not JSON: {error.msg}") from error
            end = found.end() + 1
            continue
        if "jsonrpc" in value:
            yield line, cleaned(value, text[found.end() : end])


class _Yaml12(yaml.SafeLoader):
    """OpenAPI uses YAML 1.2, in which `on`, `NO`, `=` and `2026-01-31` are text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_word = tag.endswith(":bool") and value.lower() not in ("true", "false")
        return self.DEFAULT_SCALAR_TAG if is_word or tag.endswith((":timestamp", ":value")) else tag


def _yaml(data: bytes, label: str) -> Any:
    """As JSON would hold it: YAML reads the key `200` as a number."""
    try:
        pieces, size = [], 0
        for piece in json.JSONEncoder(default=str).iterencode(yaml.load(data, _Yaml12)):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_REQUEST_BYTES:
                raise ValueError(f"its aliases make it over {MAX_REQUEST_BYTES // MIB} MiB")
        return decoded("".join(pieces))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise InputError(
            f"{label}: this OpenAPI document cannot be read as YAML: {problem}"
        ) from error
