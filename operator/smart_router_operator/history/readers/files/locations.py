"""From what the user typed (a file, a folder, gs://, bq:// or a database) to what it names."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from pydantic import ValidationError

from smart_router.errors import InputError, first_problem
from smart_router.limits import MIB
from smart_router.storage.history import GZIP_MARK
from smart_router.storage.store import NotFoundError
from smart_router_operator.api.specs import BigQuerySource
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.printing import progress

Location = str | Path

# One slash or two, since a `Path` folds them.
_GCS = re.compile(r"gs://?(?P<bucket>[^/]*)/?(?P<name>.*)")
_BIGQUERY = re.compile(r"bq://?(?P<table>[^?]*)\??(?P<options>.*)")
_RECORDED = re.compile(r"/history/\d{4}-\d\d-\d\d/")
# What a sidecar, or `try`, keeps beside the history that it records.
_NOT_RECORDED = re.compile(r"/(catalogs|budget|reports|ledger)/|^/(tools|report)\.(json|html)$")
_DATA_FILE = re.compile(r"\.(json|jsonl|ndjson|gz)$", re.IGNORECASE)
_EXPECTED = ".json, .jsonl, .ndjson or .gz files"
_DATABASE = re.compile(r"(postgres(ql)?|mysql|mariadb|sqlite)(\+\w+)?:/")
_PASSWORD = re.compile(r"(://?[^:/@]*:).*(?=@)|(password=)[^&]*")
_STREAMED_BYTES = 4 * MIB  # smaller objects are fetched whole, many at once
_LARGE_BYTES = 32 * MIB  # less than this is read before a progress bar would help


@dataclass(frozen=True)
class OpenFile:
    name: str  # what messages should call it
    stream: Any  # of its bytes, unpacked
    path: Path | None  # where it is a plain local file
    report_progress: Callable[[], None]

    @property
    def is_sqlite(self) -> bool:
        with unpacking(self.name):
            return bool(self.stream.peek(16).startswith(b"SQLite format 3"))


@contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short") from error


def split_options(location: Location) -> tuple[str, dict[str, str]]:
    """A location may end in `?app=NAME` or `?score=NAME`."""
    place = str(location)
    if os.path.exists(place):  # noqa: PTH110 - a long URL makes Path raise
        return place, {}
    start, _, query = place.rpartition("?")
    ours = [pair for pair in query.split("&") if start and pair.startswith(("app=", "score="))]
    others = "&".join(pair for pair in query.split("&") if pair not in ours)
    options = {name: unquote(value) for name, value in (pair.split("=", 1) for pair in ours)}
    return "?".join(filter(None, (start, others))), options


def is_database(place: str) -> bool:
    return bool(_DATABASE.match(place))


def shown(location: Location) -> str:
    """With no password."""
    return _PASSWORD.sub(lambda found: f"{found[1] or found[2]}***", str(location))


def bigquery_table(location: Location) -> BigQuerySource | None:
    found = _BIGQUERY.fullmatch(str(location))
    if not found:
        return None
    names = found["table"].rsplit(".", 2)
    options = dict(parse_qsl(found["options"], keep_blank_values=True))
    if len(names) < 3 or options.keys() - {"days", "agents", "maxBytesBilled"}:
        raise InputError(
            f"{location}: write bq://PROJECT.DATASET.TABLE, then any of "
            "?days=35&agents=NAME,NAME&maxBytesBilled=BYTES"
        )
    agents = [agent for agent in options.get("agents", "").split(",") if agent]
    fields = dict(zip(("project", "dataset", "table"), names, strict=True))
    try:
        return BigQuerySource.model_validate({**fields, **options, "agents": agents})
    except ValidationError as error:
        raise InputError(f"{location}: {first_problem(error)}") from error


@contextmanager
def _opener(label: str, total: int) -> Iterator[Callable[[str, Any, int, Path | None], OpenFile]]:
    """Yields a function that opens each of some files, which share one progress bar."""
    opened_bytes = 0
    with progress() if total >= _LARGE_BYTES else nullcontext() as bar:

        def opened(name: str, stream: Any, size: int, path: Path | None) -> OpenFile:
            nonlocal opened_bytes
            before, opened_bytes = opened_bytes, opened_bytes + size

            def report() -> None:
                if bar and size:
                    bar(f"Reading {label}", (before + stream.tell()) / total)

            if stream.peek().startswith(GZIP_MARK):
                return OpenFile(name, gzip.GzipFile(fileobj=stream), None, report)
            return OpenFile(name, stream, path, report)

        yield opened


def open_files(location: Location, label: str | None, notes: Notes) -> Iterator[OpenFile]:
    """Each file at a location, in order of name."""
    if found := _GCS.fullmatch(str(location)):
        yield from _gcs_files(found["bucket"], found["name"])
        return
    if "://" in str(location):
        raise InputError(
            f"{shown(location)}: give a file, a folder, gs://BUCKET/PATH, bq://TABLE "
            "or the URL of a PostgreSQL, MySQL or SQLite database"
        )
    files = _local_files(Path(location), label or str(location), notes)
    sizes = {path: path.stat().st_size for _, path in files if path.is_file()}
    with _opener(label or str(location), sum(sizes.values())) as opened:
        for name, path in files:
            try:
                file = path.open("rb")
            except OSError as error:
                raise InputError(f"{name}: {error.strerror}") from error
            with file:
                yield opened(name, file, sizes.get(path, 0), path)


def _local_files(path: Path, label: str, notes: Notes) -> list[tuple[str, Path]]:
    if not path.is_dir():
        return [(label, path)]
    names: list[str] = []
    for folder, _, files in os.walk(path, onerror=_refuse_folder):
        below = Path(folder).relative_to(path)
        names += ((below / file).as_posix() for file in files)
    if any(_RECORDED.search(f"/{name}") for name in names):
        names = [name for name in names if not _NOT_RECORDED.search(f"/{name}")]
    others = [name for name in sorted(names) if _may_be_data(name) and not _is_data(name)]
    names = list(filter(_is_data, names))
    if names and others:
        notes.add(f"Passed over {{}} other files in {label}, such as {others[0]}.", len(others))
    if not names:
        raise InputError(f"{label}: the folder holds no {_EXPECTED}; name the file itself")
    return [(f"{label.rstrip('/')}/{name}", path / name) for name in sorted(names)]


def _refuse_folder(error: OSError) -> None:
    if not Path(error.filename).name.startswith((".", "lost+found")):
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _is_data(name: str) -> bool:
    return bool(_DATA_FILE.search(name)) and _may_be_data(name)


def _may_be_data(name: str) -> bool:
    # A ConfigMap's volume holds each file twice, once in a hidden folder.
    return "/." not in f"/{name}" and not name.endswith(".md")


def _gcs_files(bucket: str, name: str) -> Iterator[OpenFile]:
    from smart_router.storage.gcs import GcsStore

    store = GcsStore(f"gs://{bucket}")
    stem, wildcard, ending = name.partition("*")
    try:
        listed = {entry.key: entry.size for entry in store.entries(stem)}
    except NotFoundError as error:
        raise InputError(f"gs://{bucket}: no such bucket") from error
    if wildcard:  # as `bq extract` names its shards
        keys = [key for key in listed if key.endswith(ending)]
    elif name in listed:
        keys = [name]
    else:
        folder = f"{name.rstrip('/')}/".lstrip("/")
        keys = [key for key in listed if key.startswith(folder) and _is_data(key)]
    if not keys:
        raise InputError(f"gs://{bucket}/{name}: no such object, and no {_EXPECTED} below it")
    with _opener(f"gs://{bucket}/{name}", sum(listed[key] for key in keys)) as opened:
        for large, run in groupby(keys, lambda key: listed[key] > _STREAMED_BYTES):
            if not large:
                for key, data in store.read_many(list(run)):
                    yield opened(
                        f"gs://{bucket}/{key}", io.BufferedReader(io.BytesIO(data)), len(data), None
                    )
            for key in run:
                with store.open(key) as file:
                    yield opened(f"gs://{bucket}/{key}", io.BufferedReader(file), listed[key], None)
