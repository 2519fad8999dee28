import time

from farwatch.edge.daemon.health import HealthPacer
from farwatch.edge.protocol.health import Health
from farwatch.tools.mqtt.parsing import from_fields


def test_the_latest_seq_is_sent_once_events_have_paused_and_left(monkeypatch):
    def is_due(at_s, seq, waiting=0):
        monkeypatch.setattr(time, "monotonic", lambda: at_s)
        fields = {"device": "cam", "state": "watching", "stream": "a", "seq": seq, "outbox": {"events": waiting}}
        return pacer.is_due(from_fields(Health, fields), 300)

    pacer = HealthPacer()
    assert is_due(0, 0)
    assert not any(is_due(second, second) for second in range(1, 20))
    assert [is_due(25, 19, waiting=1), is_due(26, 19), is_due(99, 19)] == [False, True, False]
