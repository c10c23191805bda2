"""Takes values out of JSON that others wrote, and says where one has the wrong shape."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from smart_router.dialects.base import MALFORMED
from smart_router.errors import InputError, first_problem
from smart_router.limits import MIB

Json = dict[str, Any]

MAX_TEXT_CHARS = 8000  # of a logged message; far more than an embedder reads

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_DUMP = re.compile(r"""\s*("?\[?\s*\{\s*\\?["']|\[?[A-Z]\w+\(\w+=)""")
_camel_case = cache(to_camel)


@contextmanager
def at(where: str) -> Iterator[None]:
    """Names the place of whatever is found wrong inside."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from error
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    except MALFORMED as error:
        raise InputError(f"{where}: a field has an unexpected shape ({error})") from error


def cleaned(value: Any, text: str) -> Any:
    """A log that cuts long text can leave half an emoji, which nothing downstream can encode."""
    if not _SURROGATE.search(text):
        return value
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def decoded(value: Any) -> Any:
    """Logs often hold JSON as text, some of them twice over. Other text stays as it is."""
    with suppress(ValueError, RecursionError):
        while isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
            value = cleaned(json.loads(value), value)
    return value


def written_value(value: Any) -> Any:
    """Prompts and replies hold objects as JSON, or as Python prints them."""
    value = decoded(value)
    # The limit is there because a syntax tree takes many times the memory of its text.
    if isinstance(value, str) and is_dump(value) and len(value) <= MIB:
        with (
            suppress(SyntaxError, MemoryError, *MALFORMED),
            warnings.catch_warnings(action="ignore"),
        ):
            return decoded(json.dumps(ast.literal_eval(value.strip())))
    return value


def is_dump(text: str) -> bool:
    """Text that nobody said: JSON that was cut short, or an object as Python prints it."""
    return bool(_DUMP.match(text))


def object_in(value: Any) -> Json:
    """An object, also one written as text. Anything else is an empty one."""
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def field(record: Json, *names: str) -> Any:
    """The first that is not null, in snake_case or camelCase."""
    for name in names:
        for spelling in (name, _camel_case(name)):
            if record.get(spelling) is not None:
                return record[spelling]
    return None


def first_text(record: Json, *keys: str) -> str:
    """The first that holds text or a number. For optional keys, which others may use otherwise."""
    for key in keys:
        if type(value := record.get(key)) in (str, int) and value != "":
            return str(value)
    return ""


def dotted(nested: Json, prefix: str = "") -> Json:
    """`{"a": {"b": 1}}` as `{"a.b": 1}`."""
    flat: Json = {}
    for key, value in nested.items():
        is_nested = isinstance(value, dict)
        flat |= dotted(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return flat


def has_list(record: Any, *names: str) -> bool:
    return isinstance(record, dict) and isinstance(field(record, *names), list)


def as_object(value: Any, what: str) -> Json:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{what} must be a JSON object")
    return value


def as_objects(value: Any, what: str) -> list[Json]:
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise InputError(f"{what} must be a list of JSON objects")
    return value


def as_text(value: Any, what: str) -> str:
    """Numbers count, since ids often are."""
    if isinstance(value, dict | list | bool):
        raise InputError(f"{what} must be text")
    return "" if value is None else str(value)


def without_nulls(record: Json) -> Json:
    return {key: value for key, value in record.items() if value is not None}


def keys_of(record: Any) -> str:
    """For a message about a record that no reader took."""
    if not isinstance(record, dict):
        return "It is no JSON object."
    if error := record.get("error") or record.get("errors"):
        said = first_text(error, "message") if isinstance(error, dict) else str(error)
        return f"It looks like a server's error: {said[:200]}"
    return f"Its keys are {', '.join(key[:40] for key in list(record)[:8]) or 'none'}."
