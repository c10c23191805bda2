"""The annotation `smartrouter.dev/proxy`."""

import httpx
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from smart_router.proxy.upstreams import BUILT_IN, parse_upstreams
from smart_router_operator.controller.webhook.injection import find_sidecar
from smart_router_operator.doctor.cluster import diagnose
from smart_router_operator.kube.cluster_state import ClusterState
from smart_router_operator.kube.requests import Kind
from tests.controller.pods import injected, pod, run_pod

HERE = "http://127.0.0.1:7880"
GATEWAY = "https://llm.corp.example/v1"
FROM_SECRET = {"secretKeyRef": {"name": "llm", "key": "url"}}
PUBLIC = BUILT_IN["openai"]
EVERY_PROVIDER = ",".join(map("=".join, BUILT_IN.items()))
ENV_FROM = [{"secretRef": {"name": "keys"}}]


def agent(name="agent", fields=None, **variables):
    env = [
        {"name": key, "valueFrom" if isinstance(value, dict) else "value": value}
        for key, value in variables.items()
    ]
    return {"name": name, "env": env} | (fields or {})


def proxied(*containers, providers=f"openai={GATEWAY}", notes=None, **spec):
    return injected(pod({"proxy": providers} | (notes or {}), containers=list(containers), **spec))


def env_of(container):
    return {it["name"]: it.get("value", it.get("valueFrom")) for it in container.get("env", ())}


def envs(body):
    """The first container's, and the sidecar's."""
    return env_of(body["spec"]["containers"][0]), env_of(find_sidecar(body))


def destinations(body, container=0):
    """Where the calls of each variable that leads to the proxy end up."""
    listed = envs(body)[1].get("SMART_ROUTER_UPSTREAM")
    upstreams = parse_upstreams(listed.split(",")) if listed else {}
    return {
        name: upstreams[value.split("/")[3]]
        for name, value in env_of(body["spec"]["containers"][container]).items()
        if str(value).startswith(HERE)
    }


def left_alone(body):
    return body["metadata"]["annotations"].get("smartrouter.dev/not-proxied")


def test_every_sdks_variable_points_at_the_proxy_and_the_agent_waits_for_its_socket():
    body = proxied(agent(), providers=EVERY_PROVIDER)
    own, sidecar = envs(body)
    assert {name: value.removeprefix(HERE) for name, value in own.items()} == {
        "OPENAI_BASE_URL": "/openai",
        "OPENAI_API_BASE": "/openai",
        "ANTHROPIC_BASE_URL": "/anthropic",
        "ANTHROPIC_API_URL": "/anthropic",
        "ANTHROPIC_API_BASE": "/anthropic",
        "ENABLE_TOOL_SEARCH": "true",
        "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
        "CLAUDE_CODE_PROPAGATE_TRACEPARENT": "1",
        "GOOGLE_GEMINI_BASE_URL": "/gemini",
        "GEMINI_API_BASE": "/gemini/v1beta",
    }
    assert (sidecar["SMART_ROUTER_UPSTREAM"], left_alone(body)) == (EVERY_PROVIDER, None)
    assert "('127.0.0.1', 7880)" in find_sidecar(body)["startupProbe"]["exec"]["command"][-1]
    assert injected(body) == body


@pytest.mark.parametrize("fields", [{}, {"envFrom": ENV_FROM}])
def test_a_bare_name_overrides_no_address_in_the_image_and_the_line_to_write_works(fields):
    container = agent(fields=fields, GOOGLE_GEMINI_BASE_URL=GATEWAY)
    body = proxied(container, providers="openai, Anthropic,gemini")
    assert destinations(body) == {"GOOGLE_GEMINI_BASE_URL": GATEWAY}
    line = f"openai={PUBLIC},anthropic=https://api.anthropic.com,gemini"
    assert f'smartrouter.dev/proxy: "{line}"' in left_alone(body)

    mended = proxied(container, providers=line)
    assert (destinations(mended)["OPENAI_BASE_URL"], left_alone(mended)) == (PUBLIC, None)


@pytest.mark.parametrize(
    "annotation",
    [f"OpenAI = {GATEWAY}/Team/", f"openai={GATEWAY}/Team,\n", f"openai={GATEWAY}/Team " * 9],
)
def test_the_annotation_as_people_write_it(annotation):
    body = proxied(agent(), providers=annotation)
    assert (set(destinations(body).values()), left_alone(body)) == ({f"{GATEWAY}/Team"}, None)


@pytest.mark.parametrize(
    "annotation",
    [
        *(
            "openai=",
            "openai=llm:8000",
            "openai=https://me:hunter2@llm/v1",
            "openai=http://$(HOST)",
        ),
        *(f"openai={HERE}/openai", "https://me:hunter2@llm/v1", f"mistral={GATEWAY}"),
        f"openai={GATEWAY},openai={PUBLIC}",
        f"openai={GATEWAY},openai={PUBLIC},openai={PUBLIC}",
    ],
)
def test_a_wrong_annotation_sends_nothing_anywhere(annotation):
    body = proxied(agent(), providers=annotation)
    assert body["spec"] == injected(pod(containers=[agent()]))["spec"]
    assert "hunter2" not in left_alone(body)


@pytest.mark.parametrize("annotation", ["openai", f"openai={PUBLIC}"])
@pytest.mark.parametrize("variable", ["OPENAI_BASE_URL", "OPENAI_API_BASE"])
def test_an_address_in_the_spec_stays_and_no_other_clients_variable_is_set(annotation, variable):
    body = proxied(agent(**{variable: f"{GATEWAY}/"}), providers=annotation)
    assert (destinations(body), left_alone(body)) == ({variable: GATEWAY}, None)
    assert envs(body)[1]["SMART_ROUTER_UPSTREAM"] == f"openai={GATEWAY}"


@pytest.mark.parametrize(
    "container", [agent(OPENAI_BASE_URL=FROM_SECRET), agent(fields={"envFrom": ENV_FROM})]
)
def test_the_annotation_names_an_address_that_a_secret_holds(container):
    assert destinations(proxied(container))["OPENAI_BASE_URL"] == GATEWAY


def test_each_container_keeps_its_own_server():
    containers = agent("a", OPENAI_BASE_URL=GATEWAY), agent("b")
    body = proxied(*containers, providers=f"openai={PUBLIC}")
    assert [destinations(body, n)["OPENAI_BASE_URL"] for n in (0, 1)] == [GATEWAY, PUBLIC]

    body = proxied(*containers, providers="openai")
    assert (destinations(body, 1), left_alone(body)) == ({}, None)


def test_a_gateway_in_the_pod_is_not_pointed_at_itself():
    local = "http://localhost:4000"
    body = proxied(agent("a"), agent("gateway"), providers=f"openai={local}")
    assert destinations(body, 0) == destinations(body, 1) == {}
    assert f'{{name: OPENAI_BASE_URL, value: "{local}"}}' in left_alone(body)

    body = proxied(agent("a", OPENAI_BASE_URL=local), agent("gateway"), providers=f"openai={local}")
    assert (destinations(body, 0), destinations(body, 1)) == ({"OPENAI_BASE_URL": local}, {})


def test_a_container_that_goes_out_another_way_adds_no_upstream():
    other = agent("b", OPENAI_BASE_URL="https://other/v1", HTTPS_PROXY="http://squid:3128")
    body = proxied(agent("a"), other)
    assert envs(body)[1]["SMART_ROUTER_UPSTREAM"] == f"openai={GATEWAY}"
    assert "the container b is not proxied" in left_alone(body)


def test_vertex_is_proxied_at_the_address_that_the_pod_gives():
    region = "https://europe-west4-aiplatform.googleapis.com"
    own, sidecar = envs(proxied(agent(GOOGLE_VERTEX_BASE_URL=region), providers="gemini"))
    assert own == {"GOOGLE_VERTEX_BASE_URL": f"{HERE}/vertex.googleapis.com"}
    assert sidecar["SMART_ROUTER_UPSTREAM"] == f"vertex.googleapis.com={region}"


def test_googles_client_keeps_the_project_and_location_in_its_variables(monkeypatch):
    container = agent(
        GOOGLE_VERTEX_BASE_URL="https://europe-west4-aiplatform.googleapis.com/",
        GOOGLE_CLOUD_PROJECT="shop",
        GOOGLE_CLOUD_LOCATION="europe-west4",
    )
    own, _ = envs(proxied(container, providers="gemini"))
    for name, value in own.items():
        monkeypatch.setenv(name, value)
    heard = []
    transport = httpx.MockTransport(lambda ask: heard.append(ask) or httpx.Response(200, json={}))
    with genai.Client(
        vertexai=True,
        credentials=Credentials("not-a-real-token"),
        http_options={"httpx_client": httpx.Client(transport=transport)},
    ) as client:
        client.models.generate_content(model="gemini-3.5-flash", contents="hi")
    start = f"{own['GOOGLE_VERTEX_BASE_URL']}/v1beta1/projects/shop/locations/europe-west4/"
    assert str(heard[0].url).startswith(start)
    assert heard[0].headers["Authorization"] == "Bearer not-a-real-token"


@pytest.mark.parametrize(
    ("provider", "variable"),
    [("openai", "AZURE_OPENAI_ENDPOINT"), ("anthropic", "ANTHROPIC_VERTEX_BASE_URL")],
)
def test_a_clouds_client_is_proxied_and_gets_no_second_address(provider, variable):
    own, sidecar = envs(proxied(agent(**{variable: GATEWAY}), providers=provider))
    assert own == {variable: f"{HERE}/{provider}"}
    assert sidecar["SMART_ROUTER_UPSTREAM"] == f"{provider}={GATEWAY}"


UNREADABLE = {
    "a Secret": (agent(OPENAI_BASE_URL=FROM_SECRET), "OPENAI_BASE_URL comes from a Secret"),
    "one of two": (agent(OPENAI_BASE_URL=GATEWAY, OPENAI_API_BASE=FROM_SECRET), "OPENAI_API_BASE"),
    "Azure's": (agent(AZURE_OPENAI_ENDPOINT=FROM_SECRET), "AZURE_OPENAI_ENDPOINT comes from"),
    "LangChain's HTTP proxy": (agent(OPENAI_PROXY="http://squid"), "set HTTPS_PROXY"),
    "a reference": (agent(OPENAI_BASE_URL="http://$(HOST)/v1"), "refers to another variable"),
    "no scheme": (agent(OPENAI_BASE_URL="llm:8000"), "not a plain"),
    "a password": (agent(OPENAI_BASE_URL="https://me:hunter2@llm/v1"), "not a plain"),
    "a second upstream": (agent(OPENAI_BASE_URL="http://a/,gemini=http://b"), "not a plain"),
    "a loop": (agent(OPENAI_BASE_URL=f"{HERE}/openai"), "own port"),
    "a CA in the image": (agent(SSL_CERT_FILE="/app/ca.pem"), "the agent's image"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_what_cannot_be_read_is_left_alone_and_reported(case):
    container, said = UNREADABLE[case]
    body = proxied(container, providers=f"openai={PUBLIC}")
    assert body["spec"] == injected(pod(containers=[container]))["spec"]
    assert said in left_alone(body)
    assert "hunter2" not in left_alone(body)


def test_the_other_providers_are_still_proxied():
    container = agent(OPENAI_BASE_URL=FROM_SECRET, GOOGLE_GENAI_USE_VERTEXAI="True")
    body = proxied(container, providers=f"{EVERY_PROVIDER},mistral")
    assert envs(body)[0]["ANTHROPIC_BASE_URL"] == f"{HERE}/anthropic"
    for said in ("'mistral' is none of", "openai is not", "set GOOGLE_VERTEX_BASE_URL"):
        assert said in left_alone(body)


def test_env_from_with_a_prefix_hides_nothing():
    prefixed = {"envFrom": [ENV_FROM[0] | {"prefix": "DB_"}]}
    assert envs(proxied(agent(fields=prefixed)))[0]["OPENAI_API_BASE"] == f"{HERE}/openai"


def test_the_sidecar_goes_out_through_the_agents_http_proxy_and_the_agent_reaches_loopback():
    own, sidecar = envs(proxied(agent(HTTPS_PROXY=FROM_SECRET, no_proxy=".svc")))
    assert (sidecar["HTTPS_PROXY"], sidecar["no_proxy"]) == (FROM_SECRET, ".svc")
    assert (own["no_proxy"], "NO_PROXY" in own) == (".svc,127.0.0.1", False)

    own, _ = envs(proxied(agent(http_proxy="http://squid:3128")))
    assert own["NO_PROXY"] == own["no_proxy"] == "127.0.0.1"
    assert envs(proxied(agent(HTTP_PROXY="http://squid", NO_PROXY="*")))[0]["NO_PROXY"] == "*"


def test_an_http_proxy_in_env_from_reaches_the_sidecar_without_the_rest_of_that_secret():
    body = proxied(agent(fields={"envFrom": ENV_FROM}, OPENAI_BASE_URL=GATEWAY))
    own, sidecar = envs(body)
    key = {"name": "keys", "key": "HTTPS_PROXY", "optional": True}
    assert (sidecar["HTTPS_PROXY"], "envFrom" in find_sidecar(body)) == (
        {"secretKeyRef": key},
        False,
    )
    assert own["NO_PROXY"] == "$(NO_PROXY),$(no_proxy),127.0.0.1"
    assert "OPENAI_API_BASE" not in own


def test_the_agents_cas_are_mounted_in_the_sidecar():
    mounts = [
        {"name": "data", "mountPath": "/opt"},
        {"name": "ca", "mountPath": "/opt/ca/"},
        {"name": "bundle", "mountPath": "/etc/ssl/certs/ca-certificates.crt", "subPath": "all"},
    ]
    paths = {"SSL_CERT_FILE": "/opt/ca/root.pem", "NODE_EXTRA_CA_CERTS": "/opt/ca/node.pem"}
    body = proxied(agent(fields={"volumeMounts": mounts}, **paths))
    own, sidecar = envs(body)
    assert paths.items() <= own.items()
    assert sidecar["SSL_CERT_FILE"] == "/var/run/smart-router-ca/1/root.pem"
    assert find_sidecar(body)["volumeMounts"][2:] == [
        {"name": "ca", "mountPath": "/var/run/smart-router-ca/1", "readOnly": True},
        mounts[2] | {"readOnly": True},
    ]


def test_the_port_keeps_clear_of_the_pods_own_and_of_the_nodes():
    own, sidecar = envs(proxied(agent(fields={"ports": [{"containerPort": 7880}]})))
    assert (sidecar["SMART_ROUTER_PROXY_PORT"], own["OPENAI_BASE_URL"][-12:]) == (
        "7881",
        ":7881/openai",
    )

    assert "proxy-port" in left_alone(proxied(agent(), notes={"port": "9100"}, hostNetwork=True))
    body = proxied(agent(), notes={"port": "9100", "proxy-port": "9102"}, hostNetwork=True)
    assert {"containerPort": 9102} in find_sidecar(body)["ports"]


def test_the_status_counts_proxied_pods_and_reports_the_others(live):
    run_pod(live, "a", proxied(agent()))
    run_pod(live, "b", proxied(agent(), providers="openai"))
    live.reconcile()
    assert live.split["pods"]["proxied"] == 1
    line = f'smartrouter.dev/proxy: "openai={PUBLIC}"'
    assert line in live.conditions()["NotProxied"]["message"]
    findings = diagnose(ClusterState("support", "shop", pods=[live.api.objects[Kind.POD, "b"]]))
    assert [each.code for each in findings if line in each.problem] == ["not-proxied"]


def test_azure_beside_another_server_gets_no_variable_that_its_clients_would_refuse():
    own, _ = envs(proxied(agent(OPENAI_BASE_URL=GATEWAY, AZURE_OPENAI_ENDPOINT="https://azure")))
    assert own == {"OPENAI_BASE_URL": f"{HERE}/openai", "AZURE_OPENAI_ENDPOINT": f"{HERE}/openai-2"}
