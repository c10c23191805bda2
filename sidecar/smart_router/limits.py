"""Limits, set well above what users bring. Past them we refuse quickly and say why."""

MIB = 1024 * 1024

MAX_MESSAGE_BYTES = 1 * MIB
MAX_CATALOG_TOOLS = 10_000
MAX_SCHEMA_DEPTH = 64
MAX_REQUEST_BYTES = 32 * MIB
MAX_HISTORY_LINE_BYTES = 16 * MIB
MAX_ARTIFACT_BYTES = 512 * MIB
# Of one message. Far more than any embedder reads, and it bounds what waits in the outbox.
MOST_RECORDED_CHARACTERS = 8000
MOST_CALLS_TOLD = 64  # of a session's calls so far, to a top-up

# Gemini refuses more. It refuses fewer when schemas are complex, so this is only a default.
DEFAULT_MAX_DECLARATIONS = 512

NAMED_SCHEMAS = frozenset({"properties", "patternProperties", "$defs", "definitions"})


def is_too_deep(schema: object, depth: int = 1) -> bool:
    """A schema counts as one level, together with its mapping of properties or list of choices."""
    inside: list[object] = []
    if isinstance(schema, list):
        inside = schema
    elif isinstance(schema, dict):
        for key, value in schema.items():
            if key in NAMED_SCHEMAS and isinstance(value, dict):
                inside += value.values()
            elif not isinstance(value, str):
                inside += value if isinstance(value, list) else [value]
    else:
        return False
    return depth > MAX_SCHEMA_DEPTH or any(is_too_deep(each, depth + 1) for each in inside)
