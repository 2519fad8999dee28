import pytest

from farwatch.edge.errors import FarwatchError
from farwatch.edge.protocol.events import EventPicture
from farwatch.tools.mqtt.publisher import Publisher
from support.broker import Subscriber, eventually, mosquitto
from support.messages import event


def test_events_and_pictures_reach_their_topics(tmp_path):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard, Publisher(broker.url, "cam") as publisher:
        publisher.send([event(id="m1")])
        publisher.send_picture("snapshot", EventPicture("e1", 7, b"jpeg"))
        eventually(lambda: len(heard.messages) == 2)
    assert [(m.topic, m.qos) for m in heard.messages] == [("farwatch/cam/event", 1), ("farwatch/cam/snapshot/e1/7", 1)]
    assert heard.json("event")[0]["id"] == "m1"
    with pytest.raises(FarwatchError, match=f"cannot reach {broker.url}: Connection refused"):
        Publisher(broker.url.replace("//", "//me:secret@"), "cam")
