"""ADK's session databases and eval sets, written by ADK itself."""

import asyncio
import gzip
import socket
import sqlite3
from contextlib import closing

import pytest
from google.adk.evaluation.eval_case import EvalCase, IntermediateData, Invocation
from google.adk.evaluation.eval_set import EvalSet
from google.adk.evaluation.evaluation_generator import EvaluationGenerator
from google.adk.sessions.database_session_service import DatabaseSessionService
from google.adk.sessions.schemas import v0
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types
from sqlalchemy import create_engine

from smart_router.errors import InputError
from smart_router.session.key import owner_of
from smart_router.storage.store import Keys
from smart_router_operator.api.orders import HistorySource, Mounted
from smart_router_operator.history.readers import read_history
from smart_router_operator.history.readers.adk import database
from smart_router_operator.history.readers.files.locations import split_options
from smart_router_operator.history.sources import load_history
from tests.readers.exports import counted, told
from tests.readers.shop import TOLD, ScriptedModel, adk_traffic
from tests.support.cli import run


def sqlalchemy_service(path):
    return DatabaseSessionService(f"sqlite+aiosqlite:///{path}")


def legacy_service(path):
    engine = create_engine(f"sqlite:///{path}")
    v0.Base.metadata.create_all(engine)
    engine.dispose()
    return sqlalchemy_service(path)


def filled(path, make_service=SqliteSessionService, apps=("shop",)):
    async def fill():
        service = make_service(str(path))
        with ScriptedModel() as model:
            sessions = [await adk_traffic(model, service, app) for app in apps]
        await service.close()
        return sessions[0]

    return asyncio.run(fill())


def changed(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("service", [SqliteSessionService, sqlalchemy_service, legacy_service])
def test_each_kind_of_database_is_read_and_left_as_it_was(tmp_path, service):
    path = tmp_path / "my sessions.db"
    filled(path, service)
    if service is legacy_service:
        changed(path, "ALTER TABLE events DROP COLUMN input_transcription")  # as in early ADK 1
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    sessions = read_history([path, f"sqlite+aiosqlite:///{path}"])
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
    assert (told(sessions), len(counted(sessions))) == (TOLD, 6)
    assert {(each.owner, each.cancelled) for each in sessions} == {(owner_of("ann"), False)}


def test_a_job_reads_one_app_of_the_database_that_a_secret_names(tmp_path, saved, caplog):
    filled(tmp_path / "db", apps=("shop", "other"))
    secret = saved(f"sqlite:///{tmp_path}/db?app=other\n")
    sources = [HistorySource(database=Mounted(path=str(secret), label="sessions/url"))]
    assert counted(load_history(sources, None, Keys("shop", "support")))[0][0] == 2007
    (tmp_path / "db.gz").write_bytes(gzip.compress((tmp_path / "db").read_bytes()))
    read_history([tmp_path / "db.gz"])
    assert "holds 2 apps (other, shop)" in caplog.text
    with pytest.raises(InputError, match=r"no app named third\. It has: other, shop"):
        read_history([f"{tmp_path}/db?app=third"])


def test_a_server_is_sent_nothing_that_would_change_it(tmp_path):
    """SQLite stands in for the server. ADK would put the missing index back."""
    path, sessions = tmp_path / "db", []
    filled(path, sqlalchemy_service)
    changed(path, "DROP INDEX idx_events_app_user_session_ts_id")
    before = path.read_bytes()
    database.read_server(f"sqlite+aiosqlite:///{path}", "db", "", sessions.append)
    assert ([each["id"] for each in sessions], path.read_bytes()) == (["first", "second"], before)


def test_another_database_is_named_and_a_password_is_never_shown(tmp_path, saved):
    changed(tmp_path / "db", "CREATE TABLE orders (id)")
    with pytest.raises(InputError, match="this SQLite database is not ADK's"):
        read_history([tmp_path / "db"])
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"postgresql://ann:s3cret@127.0.0.1:{unused.getsockname()[1]}/db"
        result = run("readiness", "--catalog", saved([{"name": "a"}]), "--history", url)
    assert result.err.startswith(f"error: {url.replace('s3cret', '***')}: cannot read ADK's")


@pytest.mark.parametrize(
    ("location", "place", "options"),
    [
        ("postgres://ann:a&b@db/x?app=shop", "postgres://ann:a&b@db/x", {"app": "shop"}),
        ("postgres://ann:a?b&app=c@db/x?ssl=1", "postgres://ann:a?b&app=c@db/x?ssl=1", {}),
        ("postgres://db/x?app=a%20b&ssl=1", "postgres://db/x?ssl=1", {"app": "a b"}),
        ("r&d/logs?score=good&app=shop", "r&d/logs", {"score": "good", "app": "shop"}),
        ("app=shop/logs", "app=shop/logs", {}),
    ],
)
def test_our_options_leave_the_rest_of_a_location_as_it_is(location, place, options):
    assert split_options(location) == (place, options)


@pytest.mark.parametrize("by_alias", [True, False])
def test_an_eval_set_made_from_sessions_tells_what_they_did(tmp_path, saved, by_alias):
    convert = EvaluationGenerator.convert_events_to_eval_invocations
    cases = [
        EvalCase(eval_id=s.id, conversation=convert(s.events)) for s in filled(tmp_path / "db")
    ]
    text = EvalSet(eval_set_id="shop", eval_cases=cases).model_dump_json(by_alias=by_alias)
    sessions = read_history([saved(text)])
    assert (told(sessions), sessions[0].id, sessions[0].agent) == (TOLD, "shop/first", "shop")


def test_the_earlier_forms_of_eval_sets_agree(saved):
    def invocation(text, calls):
        uses = IntermediateData(tool_uses=[types.FunctionCall(name=name) for name in calls])
        return Invocation(user_content=types.UserContent(text), intermediate_data=uses)

    cases = [
        EvalCase(eval_id=str(n), conversation=[invocation(*turn) for turn in turns])
        for n, turns in enumerate(TOLD)
    ]
    test_files = [
        [{"query": text, "expected_tool_use": [{"tool_name": calls[0]}]} for text, calls in turns]
        for turns in TOLD
    ]
    named = [{"name": str(n), "data": turns} for n, turns in enumerate(test_files)]
    for records in (
        [EvalSet(eval_set_id="s", eval_cases=cases).model_dump_json()],
        test_files,
        [named],
    ):
        assert told(read_history([saved(*records)])) == TOLD


def test_an_eval_runs_verdicts_are_outcomes_and_cases_with_no_turns_are_counted(saved, caplog):
    turn = {"actual_invocation": {"user_content": {"parts": [{"text": "Hi"}]}}}
    results = [
        {"eval_id": str(n), "final_eval_status": n, "eval_metric_result_per_invocation": [turn]}
        for n in (1, 2, 3)
    ]
    sessions = read_history([saved({"eval_case_results": [*results, {"eval_id": "simulated"}]})])
    assert [each.outcome for each in sessions] == [1, 0, None]
    assert "Left out 1 eval cases that have no conversation" in caplog.text


def test_an_eval_case_that_calls_nothing_belongs_to_the_sets_agent(saved):
    def case(name, *events):
        turn = {"user_content": {"parts": [{"text": name}]}}
        turn["intermediate_data"] = {"invocation_events": events}
        return {"eval_id": name, "conversation": [turn]}

    call = {"author": "shop", "content": {"parts": [{"function_call": {"name": "a"}}]}}
    sessions = read_history([saved({"eval_cases": [case("Hi"), case("Do it", call)]})])
    assert [each.agent for each in sessions] == ["shop", "shop"]
