"""Where `try` sends a command's calls, and what it says when none came."""

import pytest

from smart_router.errors import InputError
from smart_router.proxy.upstreams import BUILT_IN
from smart_router_operator.trial.folder import Folder
from smart_router_operator.trial.settings import possible_addresses, settings_of
from smart_router_operator.trial.silence import not_rehearsed, of_run, remarks, why_no_call
from smart_router_operator.trial.wiring import addresses_of, override_risk, refuse_to_guess, wire
from tests.report.recording import session, tried

GATEWAY = "https://gateway.example/v1"
LINE = f"OPENAI_BASE_URL={GATEWAY}\n"


@pytest.fixture
def wired(tmp_path, monkeypatch):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/config").mkdir()
    (tmp_path / "project/src/agent.py").touch()
    monkeypatch.chdir(tmp_path / "project")

    def wired(files, apis="openai", command="python src/agent.py", **env):
        for name, text in files.items():
            data = text if isinstance(text, bytes) else text.encode()
            (tmp_path / "project" / name).write_bytes(data)
        settings = settings_of(command.split(), env)
        refuse_to_guess(apis.split(), settings, possible_addresses(settings))
        return wire(addresses_of(apis.split()), settings, 7880)

    return wired


def test_the_command_gets_the_variables_that_the_webhook_sets(wired, webhook):
    in_a_pod, sidecar = webhook()
    port = sidecar["SMART_ROUTER_PROXY_PORT"]
    ours = wired({}, " ".join(BUILT_IN)).variables
    assert {name: value.replace("7880", port) for name, value in ours.items()} == in_a_pod


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LINE,
        f'# ours\r\n\r\nexport OPENAI_BASE_URL = "{GATEWAY}/"  # the gateway\r\n',
        f"# caf\xe9\n{LINE}".encode("latin-1"),
        "HOST=gateway.example\nOPENAI_BASE_URL=https://${HOST}/v1",
    ],
)
def test_a_dotenv_file_is_read_as_people_write_it(text, wired):
    assert wired({".env": text}).upstreams == {"openai": GATEWAY}


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("src/.env", "python src/agent.py"),
        ("../.env", "python src/agent.py"),
        (".env.local", "bun agent.ts"),
        ("prod.env", "node --env-file=prod.env agent.js"),
        ("prod.env", "uv run --env-file prod.env agent " + "x" * 5000),
    ],
    ids=lambda value: value[:30],
)
def test_an_address_is_found_wherever_a_loader_would_find_it(file, command, wired):
    assert wired({file: LINE}, command=command).upstreams == {"openai": GATEWAY}


def test_the_environment_wins_over_a_file_as_it_does_in_a_loader(wired):
    own = "http://localhost:8000/v1"
    assert wired({".env": LINE}, OPENAI_BASE_URL=own).upstreams == {"openai": own}


def test_a_virtualenv_called_dotenv_and_an_encrypted_file_are_passed_over(wired, tmp_path):
    (tmp_path / "project/.env").mkdir()
    assert wired({".env.gpg": b"\x85\x02\xff"}).upstreams == {"openai": BUILT_IN["openai"]}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({".env": LINE, "src/.env": "OPENAI_BASE_URL=http://other"}, "different values"),
        ({".env": LINE.encode("utf-16")}, "not UTF-8"),
        ({".env.development": LINE}, "Name the address that it calls"),
        ({"staging.env": LINE}, "Name the address that it calls"),
        ({"config/.env": LINE}, "Name the address that it calls"),
        ({".env": LINE.lower()}, "Name the address that it calls"),
        ({".env": f"OPENAI_BASE_URL: {GATEWAY}"}, "Name the address that it calls"),
        ({".env": f'A="no end\n{LINE}B="b"'}, "Name the address that it calls"),
    ],
)
def test_no_address_is_guessed(files, said, wired):
    with pytest.raises(InputError, match=said):
        wired(files)


@pytest.mark.parametrize(
    ("file", "apis"), [(".env.example", "openai"), (".env.test", f"openai={BUILT_IN['openai']}")]
)
def test_a_sample_or_a_named_address_leaves_no_doubt(file, apis, wired):
    assert wired({file: LINE}, apis).upstreams == {"openai": BUILT_IN["openai"]}


def test_an_address_that_is_commented_out_is_none(wired):
    assert wired({".env": f"# {LINE}"}).upstreams == {"openai": BUILT_IN["openai"]}


def test_a_loader_that_overrides_is_named_as_the_cause(wired):
    risk = override_risk(wired({".env": LINE}), settings_of(["python"], {}))
    cause = why_no_call("python a.py\nload_dotenv(override=True)", ["openai"], risk, 1)
    assert cause.startswith("If your agent lets .env override")


def test_the_proxy_goes_out_as_the_command_would_and_the_command_reaches_loopback(wired):
    wiring = wired({".env": "HTTPS_PROXY=http://proxy:3128"}, NO_PROXY="intranet")
    assert wiring.egress == {"HTTPS_PROXY": "http://proxy:3128", "NO_PROXY": "intranet"}
    assert wiring.variables["NO_PROXY"] == wiring.variables["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize(
    ("env", "variables"),
    [({}, ["MY_LLM_BASE_URL", "MY_LLM_API_BASE"]), ({"LLM_URL": GATEWAY}, ["LLM_URL"])],
)
def test_a_server_with_another_name_is_reached_through_its_own_variables(env, variables, wired):
    wiring = wired({}, f"my-llm={GATEWAY}", **env)
    assert wiring.variables == dict.fromkeys(variables, "http://127.0.0.1:7880/my-llm")


@pytest.mark.parametrize(
    ("source", "named", "status", "said"),
    [
        ("docker run agent", "openai", 0, "docker does not pass our variables on"),
        ("python a.py\nimport anthropic", "openai", 0, "seems to call anthropic"),
        ("python a.py\nOpenAI(base_url='https://a')", "openai", 0, "gives its client a base URL"),
        ("node a.js\nimport '@ai-sdk/google'", "gemini", 0, "process.env.GEMINI_API_BASE"),
        ("claude -p hello", "anthropic", 0, "settings.json"),
        ("pytest", "openai", 5, "ended with status 5"),
        ("pytest", "openai", 0, "Either it called no model"),
    ],
)
def test_the_likely_cause_of_no_call_is_given(source, named, status, said):
    assert said in why_no_call(source, [named], None, status)


@pytest.mark.parametrize(
    ("events", "recorded", "said"),
    [
        ({"request": 2}, False, "none of them had tools"),
        ({"request": 2, "upstream_failed": 1}, True, "could not reach"),
        ({"request": 2, "tool_search": 1}, True, "passed on unrecorded"),
        ({"request": 2, "litellm_left_responses": 2}, True, "openai/responses/MODEL"),
    ],
)
def test_what_the_proxy_met_is_told(events, recorded, said):
    (line,) = remarks(events, recorded=recorded)
    assert said in line


def test_why_steps_were_not_rehearsed_is_told():
    (line,) = not_rehearsed({"done": 3, "unpriced": 2})
    assert line.startswith("Could not rehearse 2 steps, since the model's price is unknown")


@pytest.mark.parametrize(
    ("fields", "active", "said"),
    [
        ({"reason": "routed", "pruned": True}, True, "1 session, 1 had a shorter list"),
        ({"reason": "cheap", "menu": None}, True, "Nothing was pruned"),
        ({"menu": None, "generation": "day-zero"}, False, "prunes more with --top-up lean"),
    ],
)
def test_what_this_run_came_to_is_told_apart_from_earlier_runs(tmp_path, fields, active, said):
    latest = session(1, **fields)
    folder = Folder(tried(tmp_path, [session(0), latest]))
    (line,) = of_run(folder.sessions_since(latest.time), "append", active=active)
    assert said in line
