"""Documents too large to hold, with the limit turned down so that small ones are."""

import copy
import json
from functools import partial

import ijson
import pytest

from smart_router.errors import InputError
from smart_router_operator.history.readers import catalog, read_catalog, read_history
from smart_router_operator.history.readers.files import documents, locations
from smart_router_operator.history.readers.notes import Notes
from smart_router_operator.history.readers.tools import declarations
from tests.readers.exports import as_jaeger, as_langfuse, as_otlp, exported, spans_of

EXPORTS = {
    "OTLP": lambda: as_otlp(spans_of("otlp-adk-legacy")),
    "Tempo": lambda: {"trace": as_otlp(spans_of("otlp-adk-legacy")), "metrics": {}},
    "Jaeger": lambda: as_jaeger(spans_of("otlp-adk-legacy")),
    "Langfuse": lambda: {"data": as_langfuse(spans_of("otlp-langgraph-langfuse"))},
    "LangSmith": lambda: exported("langsmith"),
}


def sliced(path, most_held=100):
    for file in locations.open_files(path, "big", Notes()):
        yield from (
            copy.deepcopy(each) for _, each in documents.documents(file, most_held=most_held)
        )


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(documents, "SLICE_BYTES", 12_000)
    monkeypatch.setattr(documents, "_CHUNK_BYTES", 97)
    monkeypatch.setattr(ijson, "parse", partial(ijson.parse, buf_size=97))


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_slices_give_what_the_whole_gives(saved, export, indent):
    path = saved(json.dumps(export(), indent=indent, ensure_ascii=False))
    slices = list(sliced(path))
    assert len(slices) > 1
    assert read_history([saved(*slices, name="slices.json")]) == read_history([path])


def test_a_large_document_keeps_its_numbers_and_text(saved):
    values = [{"a": "注\U0001f600\n", "b": [True, None, -1.5e10, 2**70]}, {"c": "x" * 200}]
    assert list(sliced(saved(*(json.dumps(each, indent=1) for each in values)))) == values


def test_half_an_emoji_does_not_spoil_a_large_document(saved):
    assert list(sliced(saved(["Hi \ud83d", "x" * 200]))) == [["Hi ?", "x" * 200]]


def test_a_long_conversation_is_never_sliced(saved):
    record = {"messages": [{"role": "user", "content": "x" * 1000}] * 50}
    assert next(sliced(saved({"data": [record]}))) == {"data": [record]}


def test_an_error_deep_in_a_large_document_says_where_it_is(saved):
    path = saved('{"data": [\n' + '{"a": 1},\n' * 100 + '{"a" 1}\n]}')
    with pytest.raises(InputError, match=r"big:1: not JSON, after about 1,0\d\d bytes: .*colon"):
        list(sliced(path))


def test_a_large_document_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "h").write_bytes(
        json.dumps(["x" * 20_000, "é"], ensure_ascii=False).encode("cp1252")
    )
    with pytest.raises(InputError, match="'utf-8' codec can't decode"):
        list(sliced(tmp_path / "h"))


def test_a_record_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr(documents, "MAX_RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="big:1: one record is over"):
        list(sliced(saved({"messages": ["x" * 100] * 100})))


def test_a_catalogue_past_the_limit_is_refused_before_the_rest_is_read(saved, monkeypatch):
    monkeypatch.setattr(declarations, "MAX_CATALOG_TOOLS", 10)
    monkeypatch.setattr(catalog, "MAX_REQUEST_BYTES", 999)
    tools = json.dumps([{"name": f"t{n}", "description": "x" * 900} for n in range(100)])
    with pytest.raises(InputError, match="at most 10 tools"):
        read_catalog(saved(tools[:-1] + "oops"))


def test_a_large_file_says_that_it_is_being_read(saved, monkeypatch, capsys):
    monkeypatch.setattr(locations, "_LARGE_BYTES", 10)
    path = saved({"id": "s", "turns": []})
    read_history([path])
    assert capsys.readouterr() == ("", f"Reading {path}\n")
