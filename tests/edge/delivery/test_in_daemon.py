"""Each way in which an alert was lost, with the whole daemon and mosquitto."""

import contextlib
import json
import subprocess
import threading

import pytest

from farwatch.edge.config.delivery import MqttSettings
from farwatch.edge.delivery.database import OutboxDatabase
from farwatch.tools.hub.filters import HistoryFilter
from farwatch.tools.hub.hub import Hub
from farwatch.tools.synthetic.walk import walk
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import farwatch, running, write_config
from support.delivery import ends, linked, opened, stored
from support.disks import blocks_with, small_disk, spoil
from support.video import write_video

pytestmark = pytest.mark.slow

PLAYING = {"realtime": True, "loop": True}


@pytest.fixture
def quiet(tmp_path):
    return write_video(tmp_path / "quiet.mkv", walk(50, range(0), (128, 96)), fps=20)


def test_the_console_and_tail_get_the_backlog_that_a_forgetful_broker_dropped(tmp_path, quiet, monkeypatch):
    @contextlib.contextmanager
    def watching():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with (
            Hub(MqttSettings(url=broker.url), tmp_path / "hub") as console,
            console.listening(),
            farwatch("tail", broker.url, "--session", "desk", "--json", **pipes) as tail,
        ):
            assert "listening" in tail.stderr.readline()
            eventually(lambda: not console.status()["fault"])
            yield console.history, tail
            tail.terminate()
            assert (tail.wait(30), tail.stdout.read()) == (0, "")

    def send_test(count):
        for _ in range(count):
            daemon.send_test()

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with (
        mosquitto(tmp_path, "allow_anonymous true\npersistence false") as broker,
        running(write_config(tmp_path, quiet, broker.url, source=PLAYING)) as daemon,
    ):
        with watching() as (history, tail):
            send_test(1)
            seqs = [json.loads(tail.stdout.readline())["seq"] for _ in range(2)]
            eventually(lambda: history.entries(HistoryFilter()))
        broker.stop()
        send_test(30)
        broker.start()
        eventually(lambda: daemon._outbox.state.seq == 62 and not daemon._frames.uplink.waiting)
        with watching() as (history, tail):
            seqs += [json.loads(tail.stdout.readline())["seq"] for _ in range(60)]
            eventually(lambda: [entry["kind"] for entry in history.entries(HistoryFilter(limit=99))] == ["alert"] * 31)
    assert seqs == list(range(1, 63))


def test_a_disk_that_fills_during_an_outage_costs_pictures_and_no_event(tmp_path, quiet, broker, heard, caplog):
    with small_disk(tmp_path / "disk", 2) as disk:
        evidence = disk.folder / f"evidence/v1-00000001-{'a' * 32}"
        evidence.mkdir(parents=True)
        (evidence / "event.json").write_text("{}")
        (evidence / "snapshot-1.jpg").write_bytes(bytes(900_000))
        config = write_config(tmp_path, quiet, broker.url, source=PLAYING, device={"state_dir": str(disk.folder)})
        broker.stop()
        with running(config) as daemon:
            disk.fill()
            for _ in range(500):
                daemon.send_test()
            eventually(lambda: daemon._outbox.state.seq == 1000)
            disk.fill()
        assert [path.name for path in evidence.iterdir()] == ["event.json"]
        broker.start()
        with opened(disk.folder) as outbox:
            waits = outbox.health
        assert f"{waits.events + waits.pictures} messages wait" in caplog.text
        with running(config):
            eventually(lambda: len(heard.payloads("event")) == 1000 and heard.json("health"), 120)
    assert [message["seq"] for message in heard.json("event")] == list(range(1, 1001))
    assert {kind for kind, count in heard.json("health")[-1]["outbox"]["dropped"].items() if count} == {"picture"}


def test_of_2000_messages_all_outside_two_bad_blocks_arrive(tmp_path, broker, heard):
    path, messages = tmp_path / "outbox.sqlite", ends(2000)
    with opened(tmp_path) as outbox:
        stored(outbox, *messages)
    blocks = blocks_with(path, b"event#")
    held = spoil(path, [blocks[4], blocks[-4]])
    whole = [message.id for message in messages if message.id.encode() not in held]
    with linked(tmp_path, broker.url) as uplink:
        eventually(lambda: len(heard.payloads("event")) == len(whole), 120)
        assert (uplink.outbox.health.dropped["end"], uplink.outbox.state.seq) == (2000 - len(whole), 2000)
    assert [message["id"] for message in heard.json("event")] == whole
    assert 1970 < len(whole) < 2000


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_neither_health_nor_discovery_blocks_a_broker_that_takes_512_bytes(tmp_path, quiet, version):
    tables = {"mqtt": {"version": version}, "home_assistant": {"discovery": True}, "source": PLAYING}
    with (
        mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 512") as broker,
        Subscriber(broker) as heard,
        running(write_config(tmp_path, quiet, broker.url, **tables)) as daemon,
    ):
        daemon.send_test()
        eventually(lambda: heard.json("event") and "set aside" in str(heard.json("health")[-1:]), 60)


def test_a_card_that_hangs_holds_up_neither_frames_nor_the_exit(tmp_path, quiet, broker, monkeypatch):
    hanging, mended, written, write = threading.Event(), threading.Event(), threading.Event(), OutboxDatabase.write

    def hang(*arguments, **named):
        hanging.set()
        mended.wait(120)
        written.set()
        return write(*arguments, **named)

    try:
        with running(write_config(tmp_path, quiet, broker.url, source=PLAYING)) as daemon:
            monkeypatch.setattr(OutboxDatabase, "write", hang)
            daemon.send_test()
            assert hanging.wait(30)
            frames = daemon.status.frames
            eventually(lambda: daemon._reporter.latest)  # so health goes on too
            eventually(lambda: daemon._reporter.latest.frames > frames + 25)
        assert not written.is_set()
    finally:
        mended.set()
