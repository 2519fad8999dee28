import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from farwatch.edge.protocol.events import MarkedEvent, Notice
from farwatch.edge.protocol.health import Health
from farwatch.edge.protocol.report import Report
from farwatch.tools.mqtt.parsing import MAX_MESSAGE_BYTES, TOO_OLD, parse, parse_or_none

LINES = Path(__file__).with_name("version-1.jsonl").read_text().splitlines()  # as the first release wrote them
RELEASED = dict(zip((MarkedEvent, Notice, Health, Report), map(json.loads, LINES), strict=True))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=2),
)


def changed(kind, **fields):
    return json.dumps(RELEASED[kind] | fields).encode()


@pytest.mark.parametrize("kind", RELEASED)
def test_a_released_camera_is_heard_whole_and_one_that_is_too_old_is_reported(kind):
    heard = parse(kind, "cam", changed(kind)).model_dump(mode="json")
    if kind is Health:
        assert heard["problems"].pop() == TOO_OLD
        assert parse(kind, "cam", changed(kind, version="0.2.0")).problems == tuple(RELEASED[kind]["problems"])
    heard.get("outbox", {}).pop("earlier_streams", None)
    assert {key: heard[key] for key in RELEASED[kind]} == RELEASED[kind]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "field"),
    [(MarkedEvent, "type"), (MarkedEvent, "reason"), (Notice, "type"), (Health, "state"), (Report, "state")],
)
def test_a_later_camera_may_use_new_words_and_fields_but_this_one_may_not(kind, field):
    later = changed(kind, **{field: "dreaming", "schema": 2, "time_ns": 1 << 70})
    assert json.loads(parse(kind, "cam", later).model_dump_json())[field] == "dreaming"
    with pytest.raises(ValidationError, match=field):
        kind(**json.loads(later))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"device": "other"}, "another device"),
        ({"id": None}, "id"),
        ({"padding": "x" * MAX_MESSAGE_BYTES}, "over 65,536 bytes"),
        ({"event": "e" * 129}, "at most 128"),
        ({"type": "t" * 129}, "type"),
        ({"frame_size": [0, 0]}, "frame_size"),
        ({"margin": 1e300}, "margin: the number is too large"),
        ({"path": [[1, 1 << 70]]}, "path: the number is too large"),
        ({"path": [[1, 1]] * 257}, "path: it has over 256"),
        ({"time": "0001-01-01T00:00:00+12:00"}, "time: the year"),
    ],
)
def test_what_is_past_a_limit_is_refused_with_its_cause(fields, cause):
    with pytest.raises(ValueError, match=cause):
        parse(MarkedEvent, "cam", changed(MarkedEvent, **fields))


def test_a_message_without_an_id_is_not_given_one():
    assert parse_or_none(Notice, "cam", LINES[1].replace('"id"', '"di"').encode()) is None


@settings(max_examples=200)
@given(st.sampled_from([(kind, field) for kind in RELEASED for field in RELEASED[kind]]), JSON)
def test_whatever_is_heard_can_be_stored_and_heard_again(place, value):
    kind, field = place
    if heard := parse_or_none(kind, "cam", changed(kind, **{field: value})):
        stored = heard.model_dump_json()
        assert parse(kind, "cam", stored.encode()).model_dump_json() == stored
