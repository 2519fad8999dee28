import json

from hypothesis import given
from hypothesis import strategies as st

from farwatch.edge.delivery.size_limit import fitted
from farwatch.edge.protocol.events import MarkedEvent
from farwatch.edge.protocol.health import Health
from farwatch.tools.mqtt.parsing import from_fields, parse
from support.messages import event

ROOM = 512 - len("farwatch/cam/health") - 10


@given(st.lists(st.text(max_size=60), max_size=12), st.integers(0, 32), st.integers(330, 1200))
def test_an_event_fits_and_still_says_what_and_where(zones, points, room):
    whole = event(event="e" * 32, zones=zones, path=[(1000, 2000)] * points, stream="a" * 12, seq=10**9)
    payload = fitted("event", whole.model_dump_json().encode(), room)
    heard = parse(MarkedEvent, "cam", payload)
    assert len(payload) <= room
    assert (heard.id, heard.event, heard.seq, heard.stream, heard.box) == (
        whole.id,
        "e" * 32,
        10**9,
        "a" * 12,
        whole.box,
    )
    assert bool(heard.short) == (len(whole.model_dump_json().encode()) > room)


@given(st.lists(st.text("abc ", min_size=50, max_size=300), min_size=1, max_size=9))
def test_health_fits_512_bytes_with_its_seq_and_the_start_of_its_first_problem(problems):
    fields = {"device": "cam", "state": "watching", "problems": problems, "stream": "a" * 12, "seq": 4107}
    whole = from_fields(Health, fields | {"outbox": {"dropped": {"start": 1, "end": 0}}})
    payload = fitted("health", whole.model_dump_json().encode(), ROOM)
    heard = parse(Health, "cam", payload)
    assert (len(payload) <= ROOM, heard.seq, heard.outbox.dropped["start"]) == (True, 4107, 1)
    assert json.loads(payload)["problems"][0].startswith(problems[0][:50])


def test_the_shortest_form_of_an_event_keeps_its_level():
    for message in (event(level="possible"), event("update", confirms=True)):
        short = json.loads(fitted("event", message.model_dump_json().encode(), 0))
        assert (short["short"], short["level"], short.get("confirms")) == (True, message.level, message.confirms)
