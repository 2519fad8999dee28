import json
import signal
import subprocess
import sys
from tempfile import TemporaryDirectory

import pytest

from farwatch.edge.frame import Box
from farwatch.tools.cli import main
from farwatch.tools.synthetic.walk import FPS, walk, walker_in
from support import needs
from support.broker import Subscriber, eventually, mosquitto
from support.daemon import farwatch, write_config
from support.video import write_video

EXIT_S = 5  # as the manual promises


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "walker.mkv", walk())


def test_without_a_broker_events_are_printed_and_nothing_optional_is_loaded(tmp_path, video):
    command = [sys.executable, "-X", "importtime", "-c", "from farwatch.tools.cli import main; exit(main())"]
    result = subprocess.run([*command, "run", "-c", write_config(tmp_path, video)], capture_output=True, text=True)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, events[0]["type"], events[-1]["type"], events[0]["device"]) == (0, "start", "end", "cam")
    assert walker_in().is_in(Box(*events[0]["box"]), (events[0]["frame"] - 1) / FPS)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numba" in loaded
    assert not loaded & {"prometheus_client", "matplotlib", "jinja2", "picamera2"}


def test_a_killed_daemon_is_announced_and_its_successor_carries_on(tmp_path, video, capsys):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        config = write_config(
            tmp_path, video, broker.url, source={"loop": True, "realtime": True}, events={"lost_s": 600}
        )
        with farwatch("run", "-c", config) as daemon:
            eventually(lambda: heard.payloads("availability"), timeout=120)
            assert main(["check", "-c", str(config), "--seconds", "0.1", "--send-test"]) == 0
            assert "the running daemon sent a marked event" in capsys.readouterr().out
            eventually(lambda: heard.payloads("snapshot"))
            eventually(lambda: any(not event.get("test") for event in heard.json("event")), timeout=120)
        eventually(lambda: heard.payloads("availability") == [b"online", b"offline"])
        with farwatch("run", "-c", write_config(tmp_path, video, broker.url)) as daemon:
            assert daemon.wait(60) == 0
        eventually(lambda: heard.payloads("availability")[2:4] == [b"online", b"offline"])  # a will may follow
    events = list({event["id"]: event for event in heard.json("event")}.values())
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["type"] for event in events if event.get("test")] == ["start", "end"]
    first_real = next(event for event in events if not event.get("test"))  # it may come before the marked one
    killed = [event for event in events if event["event"] == first_real["event"]]
    assert [event.get("reason") for event in killed if event["type"] == "end"] == ["interrupted"]
    assert (events[-1]["type"], heard.payloads("snapshot")[-1][:2]) == ("end", b"\xff\xd8")
    assert {message.qos for message in heard.messages} == {1}


def test_sighup_reloads_and_sigterm_ends_the_open_event(tmp_path, video):
    # In RAM, since a stop leaves the end for the next run if a busy disk takes a second to sync it.
    with TemporaryDirectory(dir="/dev/shm") as state, mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        tables = {"source": {"loop": True}, "events": {"lost_s": 600}, "device": {"state_dir": state}}
        config = write_config(tmp_path, video, broker.url, **tables)
        with farwatch("run", "-c", config) as daemon:
            eventually(lambda: heard.json("event"), timeout=120)
            config.write_text("[broken")
            daemon.send_signal(signal.SIGHUP)
            eventually(lambda: "not valid TOML" in str([one["problems"] for one in heard.json("health")[-1:]]))
            daemon.terminate()
            assert daemon.wait(EXIT_S) == 0
        eventually(lambda: heard.payloads("availability")[-1] == b"offline")
    kinds = [event["type"] for event in heard.json("event")]
    assert kinds.count("start") == kinds.count("end")


@pytest.mark.slow
def test_sigterm_is_obeyed_while_the_broker_hangs_and_a_second_daemon_is_refused(tmp_path, video):
    with mosquitto(tmp_path) as broker, Subscriber(broker) as heard:
        config = write_config(tmp_path, video, broker.url, source={"loop": True})
        with farwatch("run", "-c", config) as daemon:
            eventually(lambda: heard.json("event"), timeout=120)
            broker.process.send_signal(signal.SIGSTOP)
            try:
                with farwatch("run", "-c", config, stderr=subprocess.PIPE) as second:
                    assert f"process {daemon.pid} is using" in second.stderr.read()
                daemon.terminate()
                assert daemon.wait(EXIT_S) == 0
            finally:
                broker.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(
    ("tables", "cause"),
    [({"source": {"url": "missing.mp4"}}, "missing.mp4: no such file"), ({"mqtt": {"url": "tcp://a"}}, "mqtt.url")],
)
def test_a_bad_config_or_input_gives_one_line_and_exit_2(tmp_path, video, tables, cause):
    with farwatch("run", "-c", write_config(tmp_path, video, **tables), stderr=subprocess.PIPE) as daemon:
        (line,) = daemon.stderr.read().splitlines()
        assert (daemon.wait(), cause in line) == (2, True)


@pytest.mark.slow
def test_people_walking_in_real_footage_reach_mosquitto_sub(tmp_path):
    clip = needs.corpus("clutter", "pets09_s2l1")
    subscriber = needs.program("mosquitto_sub", "apt-get install mosquitto-clients")
    with mosquitto(tmp_path) as broker:
        listen = [subscriber, "-L", f"{broker.url}/farwatch/+/event", "-q", "1", "-c", "-i", "test", "-W", "20"]
        subprocess.run([*listen, "-E"], check=True)  # leaves a session that collects the events
        config = tmp_path / "pets.toml"
        config.write_text(f'device.state_dir = "."\nsource.url = "{clip}/video.mp4"\nmqtt.url = "{broker.url}"')
        with farwatch("run", "-c", config) as daemon:
            assert daemon.wait(300) == 0
        start = json.loads(subprocess.check_output([*listen, "-C", "1"]))
    x, y, width, height = start["box"]
    labels = [list(map(float, line.split(",")[:6])) for line in (clip / "gt.txt").read_text().splitlines()]
    people = [box for frame, _, *box in labels if frame == start["frame"]]
    assert any(px < x + width and x < px + w and py < y + height and y < py + h for px, py, w, h in people)
