"""An OpenAPI document's operations, named and declared by ADK's own toolset."""

import asyncio
import json
import re
from typing import Any

import yaml

from smart_router.errors import InputError
from smart_router.limits import MAX_REQUEST_BYTES, MIB
from smart_router.protocol import Tool
from smart_router_operator.history.readers.fields import Json, as_object, decoded
from smart_router_operator.history.readers.tools.declarations import check_catalog_size, tool_of

_KEY_IN_YAML = re.compile(r"""^["']?(openapi|swagger)["']? *:""", re.MULTILINE)
_NOT_YAML = "this OpenAPI document cannot be read as YAML"
_METHODS = {"get", "put", "post", "delete", "patch", "head", "options", "trace"}


def is_openapi(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"openapi", "swagger"})


def openapi_tools(document: Json) -> list[Tool]:
    from google.adk.tools.openapi_tool import OpenAPIToolset  # ADK is slow to import

    from smart_router.dialects.adk import catalog_tools, request_for

    if "openapi" not in document:
        raise InputError(
            "this is a Swagger 2 document, whose parameters ADK would misread; "
            "convert it to OpenAPI 3"
        )
    paths = as_object(document.get("paths"), "paths").values()
    check_catalog_size(sum(len(_METHODS.intersection(path or ())) for path in paths))
    try:
        tools = asyncio.run(OpenAPIToolset(spec_dict=document).get_tools())
        declared = catalog_tools(request_for(tools))
    except Exception as error:  # ADK checks little, so any error can come of a bad document
        problem = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(f"ADK cannot make tools of this OpenAPI document ({problem})") from error
    return [tool_of(tool.model_dump()) for tool in declared]


class _Yaml12(yaml.SafeLoader):
    """OpenAPI uses YAML 1.2, in which `on`, `NO`, `=` and `2026-01-31` are text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_word = tag.endswith(":bool") and value.lower() not in ("true", "false")
        return self.DEFAULT_SCALAR_TAG if is_word or tag.endswith((":timestamp", ":value")) else tag


def openapi_in_yaml(text: str) -> list[Any] | None:
    """The document as JSON would hold it: YAML reads the key `200` as a number."""
    if not _KEY_IN_YAML.search(text):
        return None
    try:
        pieces, size = [], 0
        for piece in json.JSONEncoder(default=str).iterencode(yaml.load(text, _Yaml12)):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_REQUEST_BYTES:
                raise ValueError(f"its aliases make it over {MAX_REQUEST_BYTES // MIB} MiB")
        return [decoded("".join(pieces))]
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{_NOT_YAML}{where}: {error.problem}") from error
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{_NOT_YAML}: {problem}") from error
