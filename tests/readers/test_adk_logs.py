"""ADK's two logs, from a real Runner: its session JSON, and the analytics plugin's rows."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
import sqlglot

from smart_router.errors import InputError
from smart_router.session.key import owner_of
from smart_router.storage.history import merge_parts
from smart_router.storage.store import Keys
from smart_router_operator.api.orders import HistorySource, Mounted
from smart_router_operator.api.specs import BigQuerySource
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.history.readers.times import parse_time
from smart_router_operator.history.sources import load_history, logged_catalogs
from tests.readers.bigquery import TABLE
from tests.readers.logged import LONG_MESSAGE
from tests.support.agents import NAMES
from tests.support.cli import run

URL = f"bq://{TABLE}"
OF_THE_REQUESTS = ("api", "instruction", "tool_tokens", "menu_tokens", "cache_kept")


def facts(sessions):
    """All that the witnesses of a session should agree on."""
    return {
        (each.id, each.agent): (
            each.model_dump(exclude={"turns", "time", "ended", "part", *OF_THE_REQUESTS}),
            each.opening[:200],
            [call.name for turn in each.turns for call in turn.calls],
            [(u.prompt, u.cached, u.output) for turn in each.turns for u in turn.usage],
        )
        for each in sessions
    }


def rows_of(logged, session, *types):
    rows = [row for row in logged.rows if row["session_id"] == session]
    return [row for row in rows if not types or row["event_type"] in types]


def unstamped(rows):
    return [row | {"attributes": row["attributes"] | {"custom_metadata": None}} for row in rows]


def moved(rows, **delta):
    return [
        row | {"timestamp": (parse_time(row["timestamp"]) + timedelta(**delta)).isoformat()}
        for row in rows
    ]


def test_the_log_tells_what_our_own_plugin_recorded(logged, place):
    sessions = read_history([place(logged.rows)])
    assert len(sessions) == 10
    assert facts(sessions) == facts(merge_parts(logged.parts))


@pytest.mark.parametrize("by_alias", [True, False], ids=["camelCase", "snake_case"])
def test_so_does_an_exported_session(logged, saved, by_alias):
    exports = [each.model_dump_json(by_alias=by_alias, indent=2) for each in logged.exports]
    sessions = read_history([saved(text, name=f"{n}.json") for n, text in enumerate(exports)])
    assert facts(sessions) == facts(each for each in merge_parts(logged.parts) if not each.root)
    assert [turn.user for turn in sessions[0].turns][1] == "Mail me the answer"
    assert sessions[0].turns[0].calls[0].args == {"id": "A-1"}


def test_a_session_exported_again_later_counts_once(logged, saved):
    whole = logged.exports[0].model_dump(mode="json")
    early = whole | {"events": whole["events"][:4]}
    expected = read_history([saved(whole)])
    assert read_history([saved(early, whole)]) == read_history([saved(whole, early)]) == expected


def test_retried_and_shuffled_rows_change_nothing(logged, place):
    expected, rows = read_history([place(logged.rows)]), logged.rows * 2
    random.Random(0).shuffle(rows)
    assert read_history([place(rows)]) == expected


def test_a_streamed_reply_is_counted_once(logged, place):
    replies = rows_of(logged, "streamed", "LLM_RESPONSE")
    assert len(replies) > 2
    # Each chunk gets counts of its own, and each whole reply comes twice.
    rows = [row for row in rows_of(logged, "streamed") if row not in replies]
    for number, row in enumerate(replies):
        if "cache_type" in row["attributes"]:
            rows += [row, row | {"event_id": f"again-{number}"}]
        else:
            counts = {"usage_metadata": {"prompt_token_count": number + 1}}
            rows.append(row | {"attributes": row["attributes"] | counts})
    [session] = read_history([place(rows)])
    assert len(session.turns[0].usage) == 2


def test_an_offloaded_opening_keeps_its_first_words(logged, place):
    [message] = rows_of(logged, "long", "USER_MESSAGE_RECEIVED")
    assert message["content"]["text_summary"] == ""
    picture = {"text": "[MEDIA OFFLOADED]", "part_index": -1}
    message = message | {"content_parts": [picture, *message["content_parts"]]}
    [session] = read_history([place([message, *rows_of(logged, "long", "LLM_RESPONSE")])])
    assert session.opening == LONG_MESSAGE[:200]


def test_agent_tools_sessions_belong_to_the_users_without_our_stamps(logged, place):
    sessions = read_history([place(unstamped(logged.rows))])
    roots = {each.agent: each.root for each in sessions if each.root}
    assert roots == {"researcher": "nested", "archivist": "nested"}
    assert {(each.arm, each.pruned) for each in sessions} == {(None, False)}


def test_two_users_sessions_of_one_name_stay_apart(logged, place):
    bobs = [row | {"session_id": "plain", "user_id": "bob"} for row in rows_of(logged, "crashed")]
    bobs = unstamped(bobs)
    sessions = read_history([place(rows_of(logged, "plain") + bobs)])
    assert [each.needed for each in sessions] == [{"get_order", "send_email"}, {"get_weather"}]
    assert (sessions[1].id, sessions[1].owner) == ("plain", owner_of("bob"))


def test_the_first_calls_arguments_are_kept(logged, place):
    [session] = read_history([place(rows_of(logged, "plain"))])
    assert session.turns[0].calls[0].args == {"id": "A-1"}


def test_the_log_gives_a_catalogue_in_its_newest_form(logged, place):
    [*_, request] = rows_of(logged, "plain", "LLM_REQUEST")
    old = {"tools": [{"name": "get_order", "description": "outdated"}]}
    rows = [*logged.rows, *moved([request | {"attributes": old}], days=-2)]
    tools = {tool.name: tool for tool in read_catalog(place(rows))}
    assert set(tools) == {
        *(*NAMES, "researcher", "refund", "log_in"),
        *("search_web", "archivist", "open_archive", "get_invoice"),
    }
    assert tools["get_order"].description == "get order"
    assert tools["log_in"].parameters["properties"]["password"] == {}  # logged as [REDACTED]


def test_an_export_may_be_sharded_an_array_or_hold_json_as_text(logged, saved):
    clean = saved(*logged.rows)
    as_text = [
        row | {key: json.dumps(row.get(key)) for key in ("content", "attributes")}
        for row in logged.rows
    ]
    saved(*logged.rows[::2], name="shards/0.json")
    shards = saved(*logged.rows[1::2], name="shards/1.json").parent
    for path in (shards, saved(logged.rows, name="array.json"), saved(*as_text, name="text.json")):
        assert read_history([path]) == read_history([clean])
        assert read_catalog(path) == read_catalog(clean)


def test_a_broken_row_is_named(logged, saved):
    path = saved(*logged.rows[:2], logged.rows[0] | {"timestamp": "noon", "event_id": "x"})
    with pytest.raises(InputError, match=r"file\.json:3: the time 'noon' is unclear"):
        read_history([path])


def test_the_window_leaves_out_old_sessions_and_those_it_would_cut(logged, bigquery):
    plain = rows_of(logged, "plain")
    straddling = moved(plain[:8], days=-7, hours=-1) + plain[8:]
    bigquery([*straddling, *moved(rows_of(logged, "long"), days=-20), *rows_of(logged, "crashed")])
    assert [each.id for each in read_history([f"{URL}?days=7"])] == ["crashed"]
    assert [each.id for each in read_history([URL])] == ["long", "plain", "crashed"]


def test_agents_can_be_chosen_and_their_names_stay_text(logged, bigquery):
    server, odd = bigquery(logged.rows), "x') OR TRUE --"
    [session] = read_history([f"{URL}?agents=billing,{odd}"])
    assert (session.id, session.agent, session.opening) == (
        "transfer",
        "billing",
        "Send my invoice",
    )
    assert [tool.name for tool in read_catalog(f"{URL}?agents=billing,{odd}")] == ["get_invoice"]
    assert not any("billing" in each["query"] or odd in each["query"] for each in server.queries)


def test_each_query_filters_on_the_partition_aggregates_and_is_capped(logged, bigquery, capsys):
    server = bigquery(logged.rows)
    read_history([f"{URL}?maxBytesBilled=5242880"])
    read_catalog(f"{URL}?maxBytesBilled=5242880")
    assert len(server.queries) == 2
    for query in server.queries:
        tree = sqlglot.parse_one(query["query"], "bigquery")
        [table] = [each for each in tree.find_all(sqlglot.exp.Table) if each.db]
        bound = next(table.parent_select.args["where"].this.flatten())
        assert (type(bound), bound.this.name) == (sqlglot.exp.GTE, "timestamp")
        values = {each["name"]: each["parameterValue"] for each in query["queryParameters"]}
        since = datetime.fromisoformat(values[bound.expression.name]["value"])
        assert (datetime.now(UTC) - since).days in (35, 36)
        assert (query["maximumBytesBilled"], query["useLegacySql"]) == ("5242880", False)
    size = f"{len(json.dumps(logged.rows)) / 1024:.1f} KiB"
    assert capsys.readouterr().err.splitlines() == [
        f"BigQuery: scanned {size} of {TABLE} (billed {size}, cap 5.0 MiB) "
        f"for {count} rows from the last 35 days"
        for count in (9, 15)  # a row for each session, then for each tool of each agent
    ]


@pytest.mark.parametrize(
    ("url", "refusal", "words"),
    [
        (f"{URL}?maxBytesBilled=1000", None, "more than 1000 B; lower `days`"),
        (f"{URL}?maxBytesBilled=0", None, "maxBytesBilled: Input should be greater"),
        (f"{URL}?days=0", None, "days: Input should be greater"),
        (f"{URL}?days=week", None, "days: Input should be a valid integer"),
        (f"{URL}?dyas=3", None, "write bq://PROJECT.DATASET.TABLE"),
        ("bq://agents.agent_events", None, "write bq://PROJECT.DATASET.TABLE"),
        (f"{URL}` WHERE TRUE --", None, "is not the name of a BigQuery table"),
        ("bq://acme-prod.agents.other", None, "Not found"),
        (URL, (403, "accessDenied", "Access Denied"), "roles/bigquery.jobUser"),
        (URL, (400, "invalidQuery", "Unrecognized name"), "may not be the analytics plugin's"),
    ],
)
def test_a_query_that_cannot_run_says_what_to_change(logged, bigquery, saved, url, refusal, words):
    bigquery(logged.rows[:5]).refusal = refusal
    result = run("readiness", "--catalog", saved([{"name": "a"}]), "--history", url)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


def test_a_command_needs_nothing_but_the_table(logged, bigquery):
    bigquery(logged.rows)
    result = run("readiness", "--catalog", URL, "--history", URL, "--json")
    assert result.json["coverage"]["tools"] == 13
    assert "BigQuery: scanned" in result.err


def test_a_job_adds_the_logs_words_to_sessions_recorded_without(logged, bigquery, saved):
    bigquery(logged.rows)
    wordless = [part.model_dump(mode="json") for part in logged.parts if part.id == "plain"]
    wordless[0]["turns"][0]["user"] = ""
    sources = [
        HistorySource(mounted=Mounted(path=str(saved(*wordless)), label="recorded")),
        HistorySource(big_query=BigQuerySource(project="acme-prod", dataset="agents")),
    ]
    sessions = load_history(sources, None, Keys("shop", "support"))
    assert facts(sessions) == facts(merge_parts(logged.parts))
    assert sessions[0].part == wordless[0]["part"]
    export = HistorySource(mounted=Mounted(path=str(saved(*logged.rows, name="e")), label="e"))
    catalogs = logged_catalogs(sources)
    assert catalogs == logged_catalogs([export])
    assert list(catalogs) == ["archivist", "billing", "researcher", "shop"]
