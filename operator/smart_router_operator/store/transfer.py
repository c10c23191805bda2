"""Moves history into an app's store, and what the store holds out to a folder."""

import hashlib
import json
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from smart_router.errors import InputError
from smart_router.protocol import HistoryText, Session, Tool, Wire
from smart_router.storage import artifact, history
from smart_router.storage.directory import check_key
from smart_router.storage.outcomes import is_late_outcome
from smart_router.storage.redaction import compile_pattern, redacted
from smart_router.storage.rollout import LiveGeneration, Rollout
from smart_router.storage.store import AlreadyExistsError, Keys, Store, StoreError
from smart_router_operator.api.orders import HistorySource
from smart_router_operator.history.sources import load_history, recorded_catalogs, union

CATALOG_FILE = "tools.json"
HISTORY_FILE = "history.jsonl.gz"
REPORTS_FOLDER = "reports"

RECEIPT_FILE = "pulled.json"  # marks a folder whose files a later pull may replace
_SESSIONS_PER_OBJECT = 5000


class Pushed(Wire):
    app: str
    namespace: str
    sessions: int
    already_stored: int  # of those sessions, by an identical push today
    outcomes: int = 0  # late ones, for sessions that were not pushed with them


class Pulled(Wire):
    app: str
    namespace: str
    generation: str | None
    tools: int
    sessions: int
    files: list[str]


def push(sessions: Sequence[Session], rollout: Rollout, store: Store, now: datetime) -> Pushed:
    """Safe to repeat, as after a failure half-way: no session ever counts twice."""
    keys, already_stored = Keys(rollout.namespace, rollout.app), 0
    texts = _texts(sessions, rollout.history_text)
    patterns = list(map(compile_pattern, rollout.redact))
    called = {name for session in sessions for name in session.needed}
    for first in range(0, len(sessions), _SESSIONS_PER_OBJECT):
        places = slice(first, first + _SESSIONS_PER_OBJECT)
        batch = sessions[places]
        data = history.encode(
            _as_recorded(redacted(each, text, patterns), called)
            for each, text in zip(batch, texts[places], strict=True)
        )
        name = f"pushed-{hashlib.sha256(data).hexdigest()[:32]}"
        try:
            store.put(history.history_key(keys, now, name), data)
        except AlreadyExistsError:
            already_stored += sum(not is_late_outcome(each) for each in batch)
    outcomes = sum(map(is_late_outcome, sessions))
    return Pushed(
        app=keys.app,
        namespace=keys.namespace,
        sessions=len(sessions) - outcomes,
        already_stored=already_stored,
        outcomes=outcomes,
    )


def _texts(sessions: Sequence[Session], allowed: HistoryText) -> list[HistoryText]:
    """Pushing is consent to store the openings. Later messages need the Holdout's consent too."""
    if allowed == "turns":
        return ["turns"] * len(sessions)
    # An agent that took a conversation over begins at one of its later messages.
    openings: dict[tuple[str, str, str], str] = {}
    for each in sorted(sessions, key=lambda each: each.time.timestamp() if each.time else math.inf):
        if each.turns:
            openings.setdefault((each.owner, each.birth, each.id), each.opening)
    return [
        "opening" if each.opening == openings.get((each.owner, each.birth, each.id)) else "none"
        for each in sessions
    ]


def _as_recorded(session: Session, called: set[str]) -> Session:
    """With a `part`, so that a session pushed on two days counts once."""
    instruction = session.instruction
    if instruction:  # a log's reader keeps every word that may be a tool's name, private ones too
        names = [name for name in instruction.names if name in called]
        instruction = instruction.model_copy(update={"names": names})
    return session.model_copy(update={"part": session.part or "pushed", "instruction": instruction})


def pull(rollout: Rollout, store: Store, out: Path, days: int) -> Pulled:
    """Fetches everything before it writes anything."""
    check_replaceable(out)
    keys, files, tools = Keys(rollout.namespace, rollout.app), {}, list[Tool]()
    if rollout.generation:
        files[artifact.ARTIFACT_FILE] = _verified(rollout.generation, store)
        tools = list(artifact.decode(files[artifact.ARTIFACT_FILE]).tools)
    if tools := tools or union(recorded_catalogs(store, keys, days)):
        declarations = [tool.model_dump(exclude_none=True) for tool in tools]
        files[CATALOG_FILE] = json.dumps(declarations, indent=2).encode() + b"\n"
    if sessions := load_history([HistorySource(recorded_days=days)], store, keys):
        files[HISTORY_FILE] = history.encode(sessions)
    for key, report in store.read_all(keys.reports):
        files[f"{REPORTS_FOLDER}/{check_key(key).removeprefix(keys.reports)}"] = report
    pulled = Pulled(
        app=keys.app,
        namespace=keys.namespace,
        generation=rollout.generation.name if rollout.generation else None,
        tools=len(tools),
        sessions=len(sessions),
        files=list(files),
    )
    _write(out, {RECEIPT_FILE: pulled.model_dump_json(indent=2).encode()} | files)
    return pulled


def _verified(generation: LiveGeneration, store: Store) -> bytes:
    data = store.get(generation.artifact)
    if hashlib.sha256(data).hexdigest() != generation.sha256:
        raise StoreError(f"the artifact of {generation.name} does not match its SHA-256")
    return data


def _single_files(out: Path) -> list[Path]:
    return [out / name for name in (artifact.ARTIFACT_FILE, CATALOG_FILE, HISTORY_FILE)]


def check_replaceable(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; --out takes a folder")
    in_the_way = [path for path in _single_files(out) if path.exists()]
    if in_the_way and not (out / RECEIPT_FILE).exists():
        raise InputError(f"{in_the_way[0]} is not from an earlier pull; choose another --out")


def _write(out: Path, files: dict[str, bytes]) -> None:
    for stale in _single_files(out):
        stale.unlink(missing_ok=True)
    for name, data in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(data)
