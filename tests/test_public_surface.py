"""Pins what users may rely on. A released line of public_surface.txt is never removed or changed.

After adding to the surface, run `python -m tests.test_public_surface`.
"""

import dataclasses
import inspect
from enum import Enum
from pathlib import Path
from unittest.mock import Mock

import typer.main
import yaml
from pydantic import BaseModel

import smart_router
from smart_router import optimize, protocol
from smart_router.server.http.routes import Routes
from smart_router_operator.cli.main import build_app

PINNED = Path(__file__).with_name("public_surface.txt")
CRDS = Path(__file__).parents[1] / "crds"


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    marks = {"KEYWORD_ONLY": "{}=", "VAR_KEYWORD": "**{}", "VAR_POSITIONAL": "*{}"}
    named = (marks.get(each.kind.name, "{}").format(each.name) for each in parameters)
    return f"({', '.join(name for name in named if name != 'self')})"


def members(thing):
    if inspect.isfunction(thing):
        return [signature(thing)]
    if issubclass(thing, Enum):
        return [f".{each.name} = {each.value}" for each in thing]
    if issubclass(thing, BaseModel):
        return [f".{field.alias or name}" for name, field in thing.model_fields.items()]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else []
    found = [f".{field.name}" for field in fields if not field.name.startswith("_")]
    for name, member in vars(thing).items():
        if name == "__init__" and member.__module__.startswith("smart_router") and not fields:
            found.append(signature(member))
        elif not name.startswith("_") and not name.endswith("_callback"):  # ADK names those
            found.append(f".{name}{signature(member) if inspect.isfunction(member) else ''}")
    return found


def exports():
    for module in (smart_router, optimize):
        for name in module.__all__:
            for member in ["", *members(getattr(module, name))]:
                yield f"python {module.__name__}.{name}{member}"


def commands():
    for name, command in typer.main.get_command(build_app()).commands.items():
        prefix = command.context_settings.get("auto_envvar_prefix")
        for option in [] if command.hidden else command.params:
            if not getattr(option, "hidden", False):
                has_one = prefix and getattr(option, "allow_from_autoenv", False)
                variable = f" ${prefix}_{option.name.upper()}" if has_one else ""
                yield from (f"command {name} {flag}{variable}" for flag in option.opts)


def routes():
    served = Routes(*(Mock() for _ in inspect.signature(Routes).parameters))
    for route in served.inward().router.routes():
        if route.method != "HEAD":
            yield f"route {route.method} {route.resource.canonical}"
    for name, thing in vars(protocol).items():
        if inspect.isclass(thing) and thing.__module__ == protocol.__name__:
            yield from (f"wire {name}{member}" for member in members(thing))


def fields(path, schema):
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from fields(f"{path}.{name}", child)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from fields(f"{path}[]", schema[key])


def resources():
    for file in CRDS.iterdir():
        spec = yaml.safe_load(file.read_text("utf-8"))["spec"]
        for version in spec["versions"]:
            path = f"resource {version['name']} {spec['names']['kind']}"
            yield from fields(path, version["schema"]["openAPIV3Schema"])


def surface():
    return {*exports(), *commands(), *routes(), *resources()}


def test_the_surface_is_the_pinned_one():
    pinned, now = set(PINNED.read_text("utf-8").splitlines()), surface()
    assert not pinned - now, "users may rely on these"
    assert not now - pinned, "pin these, or make them private"


if __name__ == "__main__":
    lines = {*PINNED.read_text("utf-8").splitlines(), *surface()}
    PINNED.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
