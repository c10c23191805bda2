"""Where a command's model calls will go, and the variables that lead them there. No I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from smart_router.errors import InputError
from smart_router.proxy.upstreams import BUILT_IN, is_own_host, parse_upstreams
from smart_router.proxy.variables import (
    CA_VARIABLES,
    EXEMPTIONS,
    HTTP_PROXIES,
    LOOPBACK,
    PROVIDERS,
    Redirects,
)
from smart_router_operator.trial.settings import Settings


@dataclass(frozen=True)
class Wiring:
    variables: dict[str, str]  # for the command
    upstreams: dict[str, str]
    leading_to: dict[str, list[str]]  # for each upstream, the variables that lead to it
    egress: dict[str, str]  # for the proxy, so that it goes out as the command would have


def addresses_of(words: Sequence[str]) -> dict[str, str]:
    """Reads providers' names and NAME=URL. Whoever types a bare name has named its public host."""
    if not words:
        raise InputError(f"name the API that your agent calls: {', '.join(BUILT_IN)} or NAME=URL")
    pairs = []
    for word in words:
        name, equals, url = word.partition("=")
        if not equals and name.lower() not in BUILT_IN:
            raise InputError(f"before --, each word must be {', '.join(BUILT_IN)} or NAME=URL")
        pairs.append(f"{name.lower()}={url if equals else BUILT_IN[name.lower()]}")
    return parse_upstreams(pairs)


def refuse_to_guess(
    words: Sequence[str], settings: Settings, possible: Mapping[str, Mapping[str, str]]
) -> None:
    """Our variable would win over such a file's, and send a gateway's key to the public host."""
    for name in PROVIDERS.keys() & map(str.lower, words):
        variables = PROVIDERS[name].variables
        if any(map(settings.read, variables)):
            continue
        for file, values in possible.items():
            if held := [it for it in variables if it in values and not is_own_host(values[it])]:
                raise InputError(
                    f"{file} sets {held[0]}, and your agent may or may not load it. "
                    f"Name the address that it calls, as in {name}={BUILT_IN[name]}"
                )


def wire(addresses: dict[str, str], settings: Settings, port: int) -> Wiring:
    redirects, variables = Redirects(port), dict[str, str]()
    for name, given in addresses.items():
        url = redirects.plain(given, f"the address of {name}")
        if name in PROVIDERS:
            variables |= redirects.variables_for(name, url, settings.read)
        else:
            variables |= _for_another_server(name, url, settings, redirects)
    leading_to: dict[str, list[str]] = {name: [] for name in redirects.upstreams}
    for variable, value in variables.items():
        if value.startswith(f"http://{LOOPBACK}:{port}/"):
            leading_to[value.split("/")[3]].append(variable)
    outward = (*HTTP_PROXIES, *EXEMPTIONS, *CA_VARIABLES)
    egress = {each: value for each in outward if (value := settings.read(each))}
    return Wiring(variables | _exempting_loopback(egress), redirects.upstreams, leading_to, egress)


def _for_another_server(
    name: str, url: str, settings: Settings, redirects: Redirects
) -> dict[str, str]:
    """The variables that hold its address, or else those that most clients would read for it."""
    prefix = re.sub(r"\W", "_", name).upper()
    variables = settings.holding(url) or [f"{prefix}_BASE_URL", f"{prefix}_API_BASE"]
    held = {each: redirects.plain(settings.read(each) or url, each) for each in variables}
    return {each: redirects.route(name, address) for each, address in held.items()}


def _exempting_loopback(egress: dict[str, str]) -> dict[str, str]:
    """Clients differ in which spelling they read first, so each must keep the command's list."""
    if egress.keys().isdisjoint(HTTP_PROXIES):
        return {}
    either = next(filter(None, map(egress.get, EXEMPTIONS)), "")
    lists = {name: egress.get(name, either) for name in EXEMPTIONS}
    return {name: it if it == "*" else f"{it},{LOOPBACK}".lstrip(",") for name, it in lists.items()}


def destinations(wiring: Wiring, settings: Settings) -> list[str]:
    """What a person is told before the command starts."""
    lines = []
    for name, variables in wiring.leading_to.items():
        held = next(filter(settings.read, variables), None)
        if held is None:
            source = f"through {variables[0]}"
        elif held in settings.environment:
            source = f"from {held}"
        else:
            source = f"from {held} in {settings.files_with(held)[0]}"
        lines.append(f"Calls for {name} go to {wiring.upstreams[name]} ({source}).")
    if risk := override_risk(wiring, settings):
        lines.append(risk)
    return lines


def override_risk(wiring: Wiring, settings: Settings) -> str | None:
    for variable in (each for variables in wiring.leading_to.values() for each in variables):
        for file in settings.files_with(variable):
            return (
                f"If your agent lets {file} override its environment, as "
                f"load_dotenv(override=True) does, {variable} will lead past the proxy."
            )
    return None
