from typing import Annotated

import typer

from smart_router_operator.cli.options import AppTarget, AsJson, Namespace, OptionalCatalog
from smart_router_operator.printing import console, print_json

_INTRODUCTION = """\
The Holdout starts in shadow mode, which changes no request. Users' messages will be stored
for 35 days, to train and validate the router. Keys, e-mail addresses, card and phone numbers are
taken out first. To store no text, set `history.text` to `none`.
"""
_LABEL = """\
1. Label the workload's pod template:
     {label}: "{name}\""""
_PLUGIN = """\
     from smart_router import SmartRouterPlugin
     app = App(name=..., root_agent=..., plugins=[SmartRouterPlugin()])"""
_FOR_ADK = f"2. Add the plugin, first in the list:\n{_PLUGIN}"
_FOR_ANY_AGENT = f"""\
2. Annotate the same template with the address that the agent calls. Its calls then go there
   through the proxy, in any framework and with no code change. Write one of these, with your own
   address if the agent uses a gateway, or join several entries with commas:
{{annotations}}
   An ADK agent in Python can add the plugin instead, first in the list:
{_PLUGIN}"""
_APPLY = """\
3. `kubectl apply` these manifests, deploy the workload, and check:
     smart-router doctor {name}{namespace}"""
_NO_CONFIG_MAP = """\
warning: even compressed, the catalogue is too big for `kubectl apply`, so there is no ConfigMap.
Training will use the declarations that the sidecars record.
"""


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What to call the app.")],
    app: AppTarget = None,
    catalog: OptionalCatalog = None,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Print the manifests that start an app in shadow mode.

    It prints a ConfigMap with the catalogue, a RouterGeneration and a Holdout. It lists your
    remaining steps on standard error.

    \b
    Examples:
      smart-router init support --app my_agent.agent:root_agent > smart-router.yaml
      smart-router init support --catalog tools.json > smart-router.yaml
    """
    import yaml

    from smart_router.errors import InputError
    from smart_router.proxy.upstreams import BUILT_IN
    from smart_router_operator.api.names import APP_LABEL, check_name, proxy_line
    from smart_router_operator.qualify.inputs import all_tools, declared_agents
    from smart_router_operator.qualify.manifests import render_manifests

    check_name(name, "an app")
    if namespace:
        check_name(namespace, "a namespace")
    tools = all_tools(declared_agents(app, catalog))
    if not tools:
        raise InputError(f"{app or catalog} declares no tools, so there is nothing to route")
    manifests = render_manifests(name, namespace, tools)
    if as_json:
        items = list(yaml.safe_load_all(manifests.text))
        print_json({"apiVersion": "v1", "kind": "List", "items": items})
    else:
        print(manifests.text, end="")
    notes = console(stderr=True)
    if not manifests.has_catalog:
        notes.print(_NO_CONFIG_MAP, style="yellow")
    flag = f" -n {namespace}" if namespace else ""
    steps = "\n".join([_INTRODUCTION, _LABEL, _FOR_ADK if app else _FOR_ANY_AGENT, _APPLY])
    lines = "\n".join(f"     {proxy_line({each: url})}" for each, url in BUILT_IN.items())
    notes.print(steps.format(label=APP_LABEL, annotations=lines, name=name, namespace=flag))
