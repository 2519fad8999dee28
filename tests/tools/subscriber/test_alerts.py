import contextlib
import json
from datetime import datetime, timedelta, timezone

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.errors import FarwatchError
from farwatch.tools.subscriber import alerts
from farwatch.tools.subscriber.alerts import AlertSubscriber
from farwatch.tools.subscriber.progress import Gap, Progress, ProgressFile
from support.broker import Subscriber, eventually, mosquitto
from support.delivery import ends, linked, report_health
from support.messages import event


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(alerts, "_GRACE_S", 0)
    with mosquitto(tmp_path, "allow_anonymous true\npersistence false") as broker:
        yield broker


class Listener:
    def __init__(self, broker, state):
        self.broker, self.state, self.ids, self.gaps, self.healths = broker, state, [], [], 0

    @contextlib.contextmanager
    def running(self):
        subscriber = AlertSubscriber(
            MqttSettings(url=self.broker.url), "me", self.take, self.gaps.append, state=self.state
        )
        with contextlib.closing(subscriber):
            subscriber.start()
            eventually(lambda: subscriber.connected)
            yield subscriber

    def take(self, message):
        self.healths += message.topic.endswith("/health")
        if message.topic == "farwatch/cam/event":
            self.ids.append(json.loads(message.payload)["id"])


@pytest.fixture
def listener(broker, tmp_path):
    return Listener(broker, tmp_path / "progress")


def deliver(uplink, events):
    uplink.send(events)
    eventually(lambda: not uplink.waiting)
    return [message.id for message in events]


def forget_everything(broker):
    broker.stop()
    broker.start()


def test_a_tail_that_the_broker_dropped_is_fetched_after_the_subscribers_own_restart(tmp_path, broker, listener):
    with linked(tmp_path, broker.url) as uplink:
        with listener.running():
            sent = deliver(uplink, ends(3))
            eventually(lambda: listener.ids == sent)
        forget_everything(broker)
        sent += deliver(uplink, ends(50))
        report_health(uplink)
        with listener.running():
            eventually(lambda: len(listener.ids) == 53)
        with listener.running():
            sent += deliver(uplink, ends(1))
            eventually(lambda: sent[-1] in listener.ids)
    assert (listener.ids, listener.gaps) == (sent, [])


def test_gaps_are_judged_within_each_stream_and_what_is_gone_is_reported(tmp_path, broker, listener):
    with linked(tmp_path / "old card", broker.url) as uplink, listener.running():
        sent, old = deliver(uplink, ends(5)), uplink.outbox.state.stream
        report_health(uplink)
        eventually(lambda: listener.healths)
    forget_everything(broker)
    with linked(tmp_path / "new card", broker.url) as uplink:
        sent += deliver(uplink, ends(2, time=datetime(1970, 1, 1, tzinfo=timezone.utc)))
        with listener.running(), Subscriber(broker) as others:
            sent += deliver(uplink, ends(1))
            late = event(seq=8, stream=old)
            others.publish("farwatch/cam/event", late.model_dump_json())
            eventually(lambda: len(listener.ids) == 9 and listener.gaps)
    assert (sorted(listener.ids), listener.gaps) == (sorted([*sent, late.id]), [Gap("cam", old, 6, 7)])


def test_of_a_camera_that_it_has_never_heard_it_fetches_only_what_is_from_its_own_time(tmp_path, broker, listener):
    with listener.running():
        pass
    forget_everything(broker)
    with linked(tmp_path, broker.url) as uplink:
        deliver(uplink, ends(30, time=datetime.now(timezone.utc) - timedelta(hours=1)))
        sent = deliver(uplink, ends(2))
        report_health(uplink)
        with listener.running():
            eventually(lambda: len(listener.ids) >= 2)
    assert (listener.ids, listener.gaps) == (sent, [])


def test_a_camera_that_cannot_resend_has_its_gaps_reported_at_once_and_is_not_asked(broker, heard, listener):
    messages = [event(seq=seq) for seq in (7, 10, 1, 2)]
    with listener.running():
        heard.publish("farwatch/cam/health", '{"state": "watching"}')
        for message in (*messages[:2], *messages):
            heard.publish("farwatch/cam/event", message.model_dump_json())
        eventually(lambda: messages[-1].id in listener.ids)
    assert (listener.ids, listener.gaps) == ([message.id for message in messages], [Gap("cam", "", 8, 9)])
    assert heard.payloads("command") == []


def test_a_gap_that_nobody_fills_is_reported_once_and_still_asked_for(broker, heard, listener, monkeypatch):
    monkeypatch.setattr(alerts, "OVERDUE_S", 0)
    monkeypatch.setattr(alerts, "_PAUSES_S", (0, 0))
    with listener.running():
        for seq in (1, 4):
            heard.publish("farwatch/cam/event", event(seq=seq, stream="a").model_dump_json())
        eventually(lambda: len(heard.json("resend")) >= 3)
    assert listener.gaps == [Gap("cam", "a", 2, 3)]


def test_a_card_restored_from_an_image_repeats_numbers_and_loses_no_alert(broker, heard, listener):
    messages = [event(seq=seq, stream="a") for seq in (1, 2, 3, 2, 3)]
    with listener.running():
        for message in messages:
            heard.publish("farwatch/cam/event", message.model_dump_json())
        eventually(lambda: listener.ids == [message.id for message in messages])


def test_a_message_that_is_refused_comes_again(broker, heard, listener):
    def refuse(_):
        del listener.take
        raise FarwatchError("the disk is full")

    listener.take = refuse
    subscriber = AlertSubscriber(
        MqttSettings(url=broker.url), "me", lambda got: listener.take(got), print, state=listener.state
    )
    with contextlib.closing(subscriber):
        subscriber.start()
        eventually(lambda: subscriber.connected)
        heard.publish("farwatch/cam/event", event(id="m1", seq=1, stream="a").model_dump_json())
        assert eventually(lambda: listener.ids) == ["m1"]


def test_a_stop_does_not_close_the_state_file_under_a_message_that_is_being_handed_over(tmp_path):
    tables = ProgressFile(tmp_path / "progress")
    with tables.transaction():
        tables.close(0)
        Progress(tables).note_seen("cam", "m1")
    tables.close(0)
    assert Progress(ProgressFile(tmp_path / "progress")).has_seen("cam", "m1")


def test_a_state_file_that_cannot_be_used_is_named_and_stops_nothing(broker, heard, listener, caplog):
    listener.state.write_bytes(b"junk" * 500)
    with listener.running():
        heard.publish("farwatch/cam/event", event(id="m1").model_dump_json())
        eventually(lambda: listener.ids)
    assert f"{listener.state} cannot be used" in caplog.text
