import itertools
import json
from datetime import datetime, timedelta, timezone

import pytest

from farwatch.edge.delivery import handlers
from farwatch.edge.protocol.events import Notice
from support.broker import Subscriber, eventually, mosquitto
from support.delivery import ends, linked, opened
from support.messages import event

NAMES = (f"request-{number}" for number in itertools.count())


def ask(heard, first, last, **fields):
    """All the answers to one request."""
    name, expires = next(NAMES), datetime.now(timezone.utc) + timedelta(minutes=5)
    command = {"id": name, "expires": expires.isoformat(), "first": first, "last": last} | fields
    heard.publish("farwatch/cam/command/resend", json.dumps(command))
    eventually(lambda: any(not reply.get("more") for reply in heard.json(name)))
    return heard.json(name)


def fetched(replies):
    return [message for reply in replies for message in reply.get("events", ())]


def deliver(uplink, events):
    uplink.send(events)
    eventually(lambda: not uplink.waiting)


def test_a_range_comes_back_on_the_reply_topic_as_it_was_sent_also_after_a_restart(tmp_path, broker, heard):
    with linked(tmp_path, broker.url) as uplink:
        deliver(uplink, ends(70))
    with linked(tmp_path, broker.url) as uplink:
        eventually(lambda: uplink._link.caught_up)
        replies = ask(heard, 3, 1 << 53)
        assert fetched(ask(heard, 1, 70, stream="other")) == []
        assert "greater" in ask(heard, 2, 1)[0]["error"]
    assert fetched(replies) == heard.json("event")[2:]
    assert len(heard.json("event")) == 70
    assert [reply["first"] for reply in replies] == [3, *(reply["last"] + 1 for reply in replies[:-1])]


def test_since_skips_older_messages(tmp_path, broker, heard):
    now = datetime.now(timezone.utc)
    with linked(tmp_path, broker.url) as uplink:
        deliver(uplink, ends(30, time=now - timedelta(hours=1)) + ends(2))
        (reply,) = ask(heard, 1, 32, since=(now - timedelta(minutes=1)).isoformat())
    assert (reply["first"], reply["skipped"], [message["seq"] for message in reply["events"]]) == (31, True, [31, 32])


@pytest.mark.parametrize(
    ("tables", "granted", "error"),
    [
        ({"commands": {"allow_resend": False}}, 0, "commands.allow_resend"),
        ({"outbox": {"daily_budget_mb": 0.026}}, 3, handlers.OVER_BUDGET),
        ({}, 4, handlers.TOO_MANY_RESENDS),
    ],
)
def test_it_is_limited_by_the_config_the_budget_and_a_rate(
    tmp_path, broker, heard, monkeypatch, tables, granted, error
):
    monkeypatch.setattr(handlers, "RESENDS_PER_MINUTE", 35)
    monkeypatch.setattr(handlers, "REQUEST_COST", 0)
    with linked(tmp_path, broker.url, **tables) as uplink:
        deliver(uplink, ends(10))
        answers = [ask(heard, 1, 10)[0] for _ in range(6)]
    assert sum(answer["ok"] for answer in answers) == granted
    assert error in answers[-1]["error"]


def test_answers_fit_a_small_packet_limit(tmp_path):
    with (
        mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 512") as broker,
        Subscriber(broker) as heard,
        linked(tmp_path, broker.url) as uplink,
    ):
        deliver(
            uplink, [event("end", id="x" * 128, event="e" * 128), *ends(3, event="e" * 32, path=[(1000, 1000)] * 32)]
        )
        assert [message["seq"] for message in fetched(ask(heard, 1, 4))] == [2, 3, 4]


def test_what_was_stored_under_an_earlier_id_is_sent_and_resent_under_the_new_one(tmp_path, broker, heard):
    notice = Notice(device="old", time=datetime.now(timezone.utc), time_trusted=True, frame=1, type="flood", text="")
    with opened(tmp_path) as outbox:
        outbox.add([event(device="old")], [notice])  # its end is made at the next start
    with linked(tmp_path, broker.url) as uplink:
        eventually(lambda: uplink._link.caught_up and len(heard.json("event")) == 2 and heard.json("notice"))
        messages = [*heard.json("event"), *heard.json("notice"), *fetched(ask(heard, 1, 2))]
    assert [message["device"] for message in messages] == ["cam"] * 5
