"""History and catalogues from the table of ADK's BigQuery analytics plugin."""

import os
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from pydantic import ByteSize

from smart_router.errors import InputError, SmartRouterError
from smart_router.protocol import Session
from smart_router.storage.history import bulk_loading
from smart_router_operator.api.specs import BigQuerySource
from smart_router_operator.history.readers.adk import analytics
from smart_router_operator.history.readers.fields import MAX_TEXT_CHARS, at, decoded
from smart_router_operator.history.readers.tools.declarations import LoggedTools

# A table's name cannot be a parameter, so it is held to what cannot leave its backticks.
_TABLE_NAME = re.compile(r"[\w.:-]+\.\w+\.[\w -]+")
_TIMEOUT_SECONDS = 1800

# One row for each session. Reading from a day before @since finds the sessions that began
# earlier, whose first message in the window is not their opening. Arguments and the instruction
# come only with an agent's first call, and a stamp's menu only when it changes. Sorting is left to
# us, because BigQuery sorts a result on one worker.
_SESSIONS = """
WITH logged AS (
  SELECT DISTINCT  -- the plugin may write a row twice
    session_id, user_id, timestamp, event_type,
    COALESCE(JSON_VALUE(attributes, '$.source_event_author'), agent) AS agent,
    JSON_VALUE(attributes, '$.adk.parent_session_id') AS parent,
    SUBSTR(JSON_VALUE(content, '$.text_summary'), 1, @max_text) AS summary,
    (SELECT MIN_BY(part.text, part.part_index) FROM UNNEST(content_parts) AS part
     WHERE ENDS_WITH(part.text, @offloaded)) AS offloaded,
    JSON_VALUE(content, '$.system_prompt') AS instruction,
    JSON_VALUE(content, '$.tool') AS tool,
    TO_JSON_STRING(JSON_QUERY(content, '$.args')) AS args,
    JSON_VALUE(content, '$.score') AS score,
    COALESCE(JSON_VALUE(attributes, '$.usage_metadata.prompt_token_count'),
             JSON_VALUE(content, '$.usage.prompt')) AS prompt,
    COALESCE(JSON_VALUE(attributes, '$.usage_metadata.candidates_token_count'),
             JSON_VALUE(content, '$.usage.completion')) AS output,
    JSON_VALUE(attributes, '$.usage_metadata.cached_content_token_count') AS cached,
    JSON_VALUE(attributes, '$.usage_metadata.thoughts_token_count') AS thoughts,
    JSON_VALUE(attributes, '$.usage_metadata.tool_use_prompt_token_count') AS tool_use,
    JSON_VALUE(attributes, '$.usage_metadata.total_token_count') AS total,
    JSON_VALUE(attributes, '$.model_version') AS model,
    TO_JSON_STRING(JSON_QUERY(attributes, '$.cache_metadata')) AS cache,
    TO_JSON_STRING(JSON_QUERY(attributes, '$.custom_metadata.smart_router')) AS stamp,
    TO_JSON_STRING(JSON_QUERY(attributes, '$.custom_metadata.smart_router.menu')) AS menu,
    event_type = 'LLM_RESPONSE' AND COALESCE(
      JSON_VALUE(attributes, '$.cache_type'), JSON_VALUE(attributes, '$.finish_reason')
    ) IS NOT NULL AS is_whole_reply
  FROM `{table}`
  WHERE timestamp >= @look_back
    AND session_id IS NOT NULL
    AND event_type IN UNNEST(@event_types)
    AND (@every_agent OR agent IN UNNEST(@agents) OR STARTS_WITH(event_type, 'INVOCATION_')
         OR event_type IN ('USER_MESSAGE_RECEIVED', 'AGENT_RESPONSE', 'OUTCOME'))
), steps AS (
  SELECT * FROM logged
  WHERE TRUE
  QUALIFY event_type != 'LLM_RESPONSE' OR is_whole_reply
    OR NOT LOGICAL_OR(is_whole_reply) OVER (PARTITION BY session_id, user_id)
), thinned AS (
  SELECT
    * EXCEPT (args, instruction, stamp),
    IF(ROW_NUMBER() OVER same_kind = 1, args, NULL) AS args,
    IF(ROW_NUMBER() OVER same_kind = 1, instruction, NULL) AS instruction,
    IF(menu = LAG(menu) OVER same_birth,
       REPLACE(stamp, CONCAT('"menu":', menu), '"menu":null'), stamp) AS stamp
  FROM steps
  WINDOW
    same_kind AS (PARTITION BY session_id, user_id, agent, event_type ORDER BY timestamp),
    same_birth AS (
      PARTITION BY session_id, user_id, agent, event_type, JSON_VALUE(stamp, '$.birth')
      ORDER BY timestamp
    )
)
SELECT
  session_id, user_id, MAX(parent) AS parent,
  TO_JSON_STRING(ARRAY_AGG(
    STRUCT(
      event_type AS type, UNIX_MICROS(timestamp) AS time, agent,
      summary, offloaded, instruction, tool, args, score,
      STRUCT(
        prompt AS prompt_token_count, cached AS cached_content_token_count,
        output AS candidates_token_count, thoughts AS thoughts_token_count,
        tool_use AS tool_use_prompt_token_count, total AS total_token_count
      ) AS usage,
      model, cache, stamp
    )
  )) AS trail
FROM thinned
GROUP BY session_id, user_id
HAVING MIN(timestamp) >= @since
  AND COUNTIF(STARTS_WITH(event_type, 'LLM_') OR event_type IN ('TOOL_STARTING', 'OUTCOME')) > 0
"""

# One row for each tool of each agent: its newest declaration, or before ADK 2.8 its bare name.
_CATALOGS = """
SELECT agent, MAX_BY(TO_JSON_STRING(tool), timestamp) AS declaration
FROM `{table}`, UNNEST(JSON_QUERY_ARRAY(attributes, '$.tools')) AS tool
WHERE timestamp >= @since
  AND event_type = 'LLM_REQUEST'
  AND (@every_agent OR agent IN UNNEST(@agents))
GROUP BY agent, JSON_VALUE(tool, '$.name'), JSON_VALUE(tool, '$')
"""


def query_sessions(table: BigQuerySource) -> list[Session]:
    since = _since(table)
    rows = _query(
        table,
        _SESSIONS,
        bigquery.ScalarQueryParameter("since", "TIMESTAMP", since),
        bigquery.ScalarQueryParameter("look_back", "TIMESTAMP", since - timedelta(days=1)),
        bigquery.ScalarQueryParameter("max_text", "INT64", MAX_TEXT_CHARS),
        bigquery.ScalarQueryParameter("offloaded", "STRING", analytics.OFFLOADED),
        bigquery.ArrayQueryParameter("event_types", "STRING", list(analytics.ENTRY_TYPES)),
    )
    with bulk_loading():
        return analytics.sessions_of_trails(map(_trail, rows), datetime.now(UTC))


def _trail(row: Any) -> analytics.Trail:
    trail = analytics.Trail(row["session_id"], row["user_id"] or "", row["parent"])
    with at(f"session {trail.session}"):
        for entry in decoded(row["trail"]):
            trail.add(entry)
    return trail


def query_tools(table: BigQuerySource, logged: LoggedTools) -> None:
    since = _since(table)
    rows = _query(table, _CATALOGS, bigquery.ScalarQueryParameter("since", "TIMESTAMP", since))
    for row in rows:
        logged.add_analytics(row["agent"] or "", [decoded(row["declaration"])], since)


def _since(table: BigQuerySource) -> datetime:
    return datetime.now(UTC) - timedelta(days=table.days)


def _query(table: BigQuerySource, sql: str, *parameters: Any) -> Iterator[Any]:
    name = f"{table.project}.{table.dataset}.{table.table}"
    if not _TABLE_NAME.fullmatch(name):
        raise InputError(f"{name!r} is not the name of a BigQuery table")
    config = bigquery.QueryJobConfig(
        maximum_bytes_billed=table.byte_cap,
        labels={"application": "smart-router"},
        query_parameters=[
            *parameters,
            bigquery.ScalarQueryParameter("every_agent", "BOOL", not table.agents),
            bigquery.ArrayQueryParameter("agents", "STRING", table.agents),
        ],
    )
    try:
        with _client(table.project) as client:
            job = client.query(sql.format(table=name), config)
            rows = job.result(timeout=_TIMEOUT_SECONDS)
            print(
                f"BigQuery: scanned {_size(job.total_bytes_processed)} of {name} "
                f"(billed {_size(job.total_bytes_billed)}, cap {_size(table.byte_cap)}) "
                f"for {rows.total_rows:,} rows from the last {table.days} days",
                file=sys.stderr,
            )
            yield from rows
    except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
        raise _clear(error, name, table) from error


def _client(project: str) -> bigquery.Client:
    # The library follows this variable to an emulator but, unlike Storage's, still wants a login.
    emulated = os.environ.get("BIGQUERY_EMULATOR_HOST")
    return bigquery.Client(project, credentials=AnonymousCredentials() if emulated else None)  # type: ignore[no-untyped-call]


def _clear(error: Exception, name: str, table: BigQuerySource) -> SmartRouterError:
    details: dict[str, str] = next(iter(getattr(error, "errors", None) or []), {})
    reason, message = details.get("reason"), details.get("message") or str(error)
    if isinstance(error, GoogleAuthError):
        return SmartRouterError(f"no usable Google credentials for BigQuery: {message}")
    if reason == "bytesBilledLimitExceeded":
        return InputError(
            f"{name}: the query would bill more than {_size(table.byte_cap)}; lower "
            f"`days`, name the `agents` or raise `maxBytesBilled`. BigQuery said: {message}"
        )
    if reason == "accessDenied":
        return InputError(
            f"{name}: reading needs roles/bigquery.dataViewer on the table and "
            f"roles/bigquery.jobUser on its project. BigQuery said: {message}"
        )
    if reason == "invalidQuery":
        return InputError(f"{name} may not be the analytics plugin's table: {message}")
    return (InputError if reason == "notFound" else SmartRouterError)(f"{name}: {message}")


def _size(count: int | None) -> str:
    return ByteSize(count or 0).human_readable(separator=" ")
