import json
import subprocess

import pytest

from farwatch.edge.delivery.broker import Received
from farwatch.tools.cli import main
from farwatch.tools.commands.tail import Printer
from farwatch.tools.mqtt.publisher import Publisher
from farwatch.tools.subscriber.progress import Gap
from support.broker import Subscriber, mosquitto
from support.daemon import farwatch
from support.messages import event

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def test_a_session_misses_nothing_while_tail_or_the_broker_is_stopped(tmp_path, capsys):
    def send(name):
        with Publisher(broker.url, "cam") as publisher:
            publisher.send([event(id=name)])

    with mosquitto(tmp_path) as broker:
        with farwatch("tail", broker.url, "--session", "desk", "--json", **PIPES) as tail:
            assert "listening" in tail.stderr.readline()
            tail.terminate()
            assert tail.wait(30) == 0
        send("while away")
        with farwatch("tail", broker.url, "--session", "desk", "--json", **PIPES) as tail:
            assert json.loads(tail.stdout.readline())["id"] == "while away"
            assert "listening" in tail.stderr.readline()
            broker.stop()
            broker.start()
            send("after a restart")
            assert json.loads(tail.stdout.readline())["id"] == "after a restart"
    assert (main(["tail", broker.url]), main(["tail", "hub"])) == (1, 2)
    assert "cannot reach" in capsys.readouterr().err


def test_health_crowds_no_alert_out_of_a_session_and_a_dead_camera_ends_offline(tmp_path):
    with mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 30") as broker, Subscriber(broker) as camera:
        with farwatch("tail", broker.url, "--session", "desk", **PIPES) as tail:
            assert "listening" in tail.stderr.readline()
            tail.terminate()
            tail.wait()
        for _ in range(60):
            camera.publish("farwatch/cam/health", '{"state": "watching"}', retain=True)
        camera.publish("farwatch/cam/event", event().model_dump_json())
        camera.publish("farwatch/cam/availability", "offline", retain=True)
        with farwatch("tail", broker.url, "--session", "desk", **PIPES) as tail:
            assert " cam start " in tail.stdout.readline()
            assert [tail.stdout.readline() for _ in range(2)] == ["cam watching\n", "cam offline\n"]


def test_lines_show_gaps_and_no_terminal_codes(capsys, caplog):
    printer = Printer(as_json=False)
    first, later = event(seq=1, zones=["\x1b[2Jgate"]), event("end", seq=4, time_trusted=False)
    for message in (first, event(level="possible"), event("update", confirms=True), later):
        printer.show(Received("farwatch/cam/event", message.model_dump_json().encode(), False))
    printer.show_gap(Gap("cam", "a", 2, 3))
    for payload in (b'{"state": "blind", "reason": "covered"}',) * 2 + (b"\xff", b"[]", b"7", b"[" * 9999):
        printer.show(Received("farwatch/cam/health", payload, True))
    assert [line.split("Z", 1)[-1] for line in capsys.readouterr().out.splitlines()] == [
        " cam start  e1 score 2 at 1,2 size 3x4 in ?[2Jgate",
        " cam start  e1 score 2 at 1,2 size 3x4 (possible)",
        " cam update e1 score 2 at 1,2 size 3x4 (confirmed)",
        "? cam end    e1 score 2 at 1,2 size 3x4",
        "cam: 2 messages missed (seq 2 to 3)",
        "cam blind: covered",
    ]
    assert caplog.text.count("malformed") == 4
