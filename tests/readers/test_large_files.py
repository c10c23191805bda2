"""Documents too large to hold, with the limit turned down so that small ones are."""

import io
import json
import tracemalloc

import pytest

from smart_router.errors import InputError
from smart_router_operator.history.readers import read_catalog, read_history
from smart_router_operator.history.readers.files import documents, streams
from smart_router_operator.history.readers.files.documents import Documents
from tests.readers.exports import as_jaeger, as_langfuse, as_otlp, exported, spans_of

EXPORTS = {
    "OTLP": lambda: as_otlp(spans_of("otlp-adk-legacy")),
    "Tempo": lambda: {"trace": as_otlp(spans_of("otlp-adk-legacy")), "metrics": {}},
    "Jaeger": lambda: as_jaeger(spans_of("otlp-adk-legacy")),
    "Langfuse": lambda: {"data": as_langfuse(spans_of("otlp-langgraph-langfuse"))},
    "LangSmith": lambda: exported("langsmith"),
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_slices_give_what_the_whole_gives(saved, monkeypatch, export, indent):
    path = saved(json.dumps(export(), indent=indent, ensure_ascii=False))
    whole = read_history([path])
    monkeypatch.setattr(documents, "MIB", 97)
    monkeypatch.setattr(Documents.__init__, "__defaults__", (12_000, None))
    with path.open("rb") as file:
        assert len(list(Documents(file, "", shortcut=lambda _: None))) > 2
    assert read_history([path]) == whole


@pytest.mark.parametrize("size", range(1, 12))
def test_a_read_may_end_anywhere(monkeypatch, size):
    monkeypatch.setattr(documents, "MIB", size)
    values = [{"a": "注\U0001f600\n", "b": [True, None, -1.5e10]}, 1234567, "x"]
    text = "\n\n".join(json.dumps(each, ensure_ascii=size % 2) for each in values)
    assert list(Documents(io.BytesIO(text.encode()), "")) == list(
        zip((1, 3, 5), values, strict=True)
    )


def test_an_error_deep_in_a_large_document_has_its_line(monkeypatch):
    monkeypatch.setattr(documents, "MIB", 10)
    text = '{"data": [\n' + '{"a": 1},\n' * 100 + '{"a" 1}\n]}'
    with pytest.raises(InputError, match="big:102: not JSON"):
        list(Documents(io.BytesIO(text.encode()), "big", limit=50))


def test_a_catalogue_past_the_limit_is_refused_before_the_rest_is_read(saved, monkeypatch):
    monkeypatch.setattr(
        "smart_router_operator.history.readers.tools.declarations.MAX_CATALOG_TOOLS", 10
    )
    monkeypatch.setattr(
        "smart_router_operator.history.readers.tools.catalog_files.MAX_REQUEST_BYTES", 999
    )
    path = saved([{"name": f"t{n}", "description": "x" * 900} for n in range(20_000)])
    tracemalloc.start()
    with pytest.raises(InputError, match="at most 10 tools"):
        read_catalog(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 2


def test_a_large_file_says_that_it_is_being_read(saved, monkeypatch, capsys):
    monkeypatch.setattr(streams, "_LARGE_BYTES", 10)
    path = saved({"id": "s", "turns": []})
    read_history([path])
    assert capsys.readouterr() == ("", f"Reading {path}\n")
