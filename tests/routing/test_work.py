import pytest

from smart_router.protocol import Session, Turn, Usage
from smart_router.session.record import is_fully_counted, is_whole

COUNTED = Turn(usage=[Usage(prompt=900)])


@pytest.mark.parametrize(
    ("fields", "counted", "whole"),
    [
        pytest.param({"turns": [COUNTED]}, True, True, id="counted"),
        pytest.param({"turns": [Turn()]}, False, True, id="a log without counts"),
        pytest.param({"turns": [Turn(uncounted=2)]}, False, True, id="a model that never counts"),
        pytest.param({"turns": [COUNTED, Turn(uncounted=1)]}, False, False, id="a gap"),
        pytest.param({"turns": [COUNTED, Turn()]}, False, False, id="a turn without counts"),
        pytest.param({"turns": [COUNTED], "failed": True}, True, False, id="failed"),
        pytest.param({"turns": [COUNTED], "cancelled": True}, True, False, id="cancelled"),
    ],
)
def test_what_a_record_shows(fields, counted, whole):
    session = Session(id="s", **fields)

    assert (is_fully_counted(session), is_whole(session)) == (counted, whole)
