from pathlib import Path

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.broker import Connection
from support.broker import eventually


def test_a_connection_that_has_ended_holds_no_descriptor_though_it_is_kept(broker):
    def descriptors():
        return len(list(Path("/proc/self/fd").iterdir()))

    before, kept = descriptors(), []
    for number in range(5):
        with Connection(MqttSettings(url=broker.url), f"cam-{number}") as connection:
            kept.append(connection)
    eventually(lambda: descriptors() <= before)
    assert not kept[0].publish("farwatch/cam/event", b"{}").done()
