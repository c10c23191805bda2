"""An OpenAPI document's operations, named and declared by ADK's own toolset."""

import asyncio
from typing import Any

from smart_router.errors import InputError
from smart_router.protocol import Tool
from smart_router_operator.history.readers.fields import Json, as_object
from smart_router_operator.history.readers.tools.declarations import check_catalog_size, tool_of

_METHODS = {"get", "put", "post", "delete", "patch", "head", "options", "trace"}


def is_openapi(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"openapi", "swagger"})


def openapi_tools(document: Json) -> list[Tool]:
    from google.adk.tools.openapi_tool import OpenAPIToolset  # ADK is slow to import

    from smart_router.adk.declarations import catalog_tools, request_for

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
